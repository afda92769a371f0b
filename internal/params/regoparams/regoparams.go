// Package regoparams has the params of the bundled rego, which import writes too. It does not link OPA.
package regoparams

import (
	"encoding/json"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Params are one constraint, together with its template.
type Params struct {
	// Name is the constraint's. It starts each message, and is the rule of each finding.
	Name string `json:"name"`
	Source
	Parameters json.RawMessage `json:"parameters,omitempty"`
	// MatchRules say which requests the backend gets, and Match narrows those as a constraint does.
	MatchRules []registrationv1.RuleWithOperations `json:"matchRules"`
	Match      Match                               `json:"match,omitzero"`
	Inventory  Inventory                           `json:"inventory,omitzero"`
}

// MaxSourceBytes bounds the compiler's time and memory, since a compilation cannot be interrupted.
const MaxSourceBytes = 128 << 10

// Source is the Rego of a template, with the names that Gatekeeper gives to its parts.
type Source struct {
	Rego    string   `json:"rego"`
	Libs    []string `json:"libs,omitempty"`
	Version string   `json:"version,omitempty"`
}

// Text returns the Rego followed by its libs, each on a new line.
func (s Source) Text() string {
	return strings.Join(append([]string{s.Rego}, s.Libs...), "\n")
}

// Bytes returns the size of the Rego and its libs, which must not be over MaxSourceBytes.
func (s Source) Bytes() int {
	bytes := len(s.Rego)
	for _, lib := range s.Libs {
		bytes += len(lib)
	}
	return bytes
}

const (
	noNetwork   = "a template cannot reach the network"
	noSchemas   = "a schema can refer to files and to the network"
	noInterrupt = "it cannot be stopped when its call ends"
)

// UnsupportedFunctions has the built-in functions that a template cannot call, with the reasons.
var UnsupportedFunctions = map[string]string{
	"http.send":               noNetwork,
	"net.lookup_ip_addr":      noNetwork,
	"external_data":           noNetwork,
	"opa.runtime":             "a template cannot read the environment",
	"json.match_schema":       noSchemas,
	"json.verify_schema":      noSchemas,
	"graph.reachable_paths":   noInterrupt,
	"strings.render_template": noInterrupt,
}

// Inventory says what data.inventory holds.
type Inventory struct {
	Kinds              []Kind `json:"kinds"`
	ExcludedNamespaces Globs  `json:"excludedNamespaces,omitempty"`
}

// Kind is one kind of an Inventory.
type Kind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// APIVersion returns the group and the version, as an object has them.
func (k Kind) APIVersion() string {
	return schema.GroupVersion{Group: k.Group, Version: k.Version}.String()
}

func (k Kind) String() string {
	return k.APIVersion() + " " + k.Kind
}
