package config

import (
	"net"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Endpoint says where a backend is, and how it is trusted.
type Endpoint struct {
	// grpc is the backend's gRPC server.
	GRPC *GRPC `json:"grpc,omitempty"`
}

// GRPC is the address of a gRPC backend.
type GRPC struct {
	// address is host:port.
	Address string `json:"address"`
	// plaintext turns TLS off, for a mesh sidecar or loopback.
	Plaintext bool `json:"plaintext,omitempty"`
}

func (e *Endpoint) validate(path *field.Path) field.ErrorList {
	if e.GRPC == nil {
		return field.ErrorList{field.Required(path.Child("grpc"), "")}
	}
	host, port, _ := net.SplitHostPort(e.GRPC.Address)
	number, _ := strconv.ParseUint(port, 10, 32)
	if host == "" || strings.ContainsAny(host, "/ ") || number == 0 || number > 65535 {
		return field.ErrorList{field.Invalid(path.Child("grpc", "address"), e.GRPC.Address, "must be host:port, with no scheme")}
	}
	return nil
}
