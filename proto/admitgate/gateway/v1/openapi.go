// Package gatewayv1 is the API of a running gateway.
package gatewayv1

import _ "embed" // for go:embed

// OpenAPI is the generated OpenAPI 2.0 document of the HTTP/JSON routes.
//
//go:embed gateway.swagger.json
var OpenAPI string
