package languages

import (
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

const usersTest = `package main

import (
	"net"
	"testing"

	"github.com/admitgate/admitgate/services/contract"
	"github.com/admitgate/admitgate/services/sdk"
)

func TestContract(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go sdk.New(sdk.Validator(sdk.Resource("", "v1", "pods"), check)).Serve(t.Context(), listener)
	contract.Test(t, listener.Addr().String(), contract.Options{Plaintext: true, Timeout: 60e9})
}
`

func TestTheDocumentedGoBackendPassesInAnotherModule(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.WriteFile(t, dir+"/main.go", harness.CodeBlocks(t, "docs/writing-a-server.md", "go")[0])
	harness.WriteFile(t, dir+"/main_test.go", usersTest)
	// With the same requirements, nothing is downloaded or compiled again.
	harness.WriteFile(t, dir+"/go.sum", read(t, harness.Path(t, "go.sum")))
	harness.WriteFile(t, dir+"/go.mod",
		strings.Replace(read(t, harness.Path(t, "go.mod")), module, "example.com/backend", 1)+
			"require "+module+" v0.0.0\nreplace "+module+" => "+harness.Path(t, ".")+"\n")
	want(t, harness.Command{Path: "go", Args: []string{"test", "-v", "-vet=off", "."}, Dir: dir}.Run(t), 0, " 0 failed")
}
