package harness

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Backend is a running backend program.
type Backend struct {
	*Process
	Address string
}

// StartBackend runs a program that takes --listen and logs "listening".
func StartBackend(t T, command Command) *Backend {
	t.Helper()
	command.Args = append(command.Args, "--listen", AnyPort)
	p := command.Start(t)
	return &Backend{Process: p, Address: p.listening(t, "--listen")}
}

// StartBundled runs a bundled backend, such as "cel", in plaintext.
func StartBundled(t T, name string) *Backend {
	t.Helper()
	return StartBackend(t, Command{Path: Binary(t, "cmd/admitgate-backend"), Args: []string{name, "--plaintext"}})
}

// StartScripted runs test/scripted, which does what its params say. One
// process can stand behind any number of Backends.
func StartScripted(t T) *Backend {
	t.Helper()
	return StartBackend(t, Command{Path: Binary(t, "test/scripted")})
}

// Manifest returns an AdmissionBackend for this process, as a YAML document
// that can be joined to others. Each field is YAML for the top level of its
// spec, such as "mode: Warn".
func (b *Backend) Manifest(name string, fields ...string) string {
	return fmt.Sprintf(`---
apiVersion: admitgate.io/v1
kind: AdmissionBackend
metadata: {name: %s}
spec:
  grpc: {address: %q, plaintext: true}
  %s
`, name, b.Address, strings.ReplaceAll(strings.Join(fields, "\n"), "\n", "\n  "))
}

// Echoed waits for a scripted backend with `echo: true` to get a request, and
// returns the first. The fields select among its calls, as for Log.Find.
func (b *Backend) Echoed(t T, fields ...string) *backendv1.Request {
	t.Helper()
	request := &backendv1.Request{}
	Check(t, protojson.Unmarshal([]byte(b.WaitLog(t, "request", fields...).Text("request")), request))
	return request
}
