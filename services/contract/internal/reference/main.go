// Command reference prints docs/contract.md, with the calls and the obligations of the protos.
package main

import (
	_ "embed"
	"log"
	"os"
	"text/template"

	"google.golang.org/protobuf/reflect/protoreflect"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract/internal/obligation"
)

//go:embed page.tmpl
var page string

func main() {
	var methods []protoreflect.MethodDescriptor
	services := backendv1.File_admitgate_backend_v1_backend_proto.Services()
	for i := range services.Len() {
		for j := range services.Get(i).Methods().Len() {
			methods = append(methods, services.Get(i).Methods().Get(j))
		}
	}
	content := map[string]any{"Methods": methods, "Obligations": obligation.All()}
	if err := template.Must(template.New("page").Parse(page)).Execute(os.Stdout, content); err != nil {
		log.Fatal(err)
	}
}
