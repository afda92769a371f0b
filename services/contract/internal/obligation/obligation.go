// Package obligation reads a backend's obligations from the options in the protos.
package obligation

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Declared is an obligation, and the service, message or field that carries it.
type Declared struct {
	*backendv1.Obligation
	On string
}

// Keyword returns MUST or SHOULD.
func (d Declared) Keyword() string {
	return strings.TrimPrefix(d.GetLevel().String(), "LEVEL_")
}

// All returns every obligation, in the order of backend.proto.
func All() []Declared {
	file := backendv1.File_admitgate_backend_v1_backend_proto
	var all []Declared
	read := func(on protoreflect.Descriptor, option protoreflect.ExtensionType) {
		for _, o := range proto.GetExtension(on.Options(), option).([]*backendv1.Obligation) {
			all = append(all, Declared{o, strings.TrimPrefix(string(on.FullName()), string(file.Package())+".")})
		}
	}
	for i := range file.Services().Len() {
		read(file.Services().Get(i), backendv1.E_ServiceObligation)
	}
	for i := range file.Messages().Len() {
		message := file.Messages().Get(i)
		read(message, backendv1.E_MessageObligation)
		for j := range message.Fields().Len() {
			read(message.Fields().Get(j), backendv1.E_Obligation)
		}
	}
	return all
}
