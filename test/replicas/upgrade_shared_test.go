//go:build linux

package replicas

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/test/internal/release"
)

// Either replica may describe a Backend, so the old one is sent shared calls too.
func TestAnOldAndANewServerBehindOneAddressLoseNoWrite(t *testing.T) {
	t.Parallel()
	_, port := harness.StartReplicas(t, 0)
	var servers []*harness.Backend
	for i, version := range []release.Version{release.Last(t), release.Current(t)} {
		address := net.JoinHostPort(fmt.Sprint("127.0.0.", 11+i), fmt.Sprint(port))
		process := harness.Command{
			Path: version.Backend, Args: []string{"cel", "--plaintext", "--listen", address},
		}.Start(t)
		process.WaitLog(t, "listening")
		servers = append(servers, &harness.Backend{Process: process, Address: address})
	}
	wantSharedCallRefused(t, servers[0])

	const name, backends = "cel.replicas.test", 8
	dns := harness.StartDNS(t)
	dns.Set(name, servers...)
	service := harness.Backend{Address: fmt.Sprintf("%s:%d", name, port)}
	var manifests strings.Builder
	for i := range backends {
		manifests.WriteString(service.Manifest(fmt.Sprint("b", i), "timeout: 30s", fmt.Sprintf(`params:
  validations:
    - name: own
      matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
      expression: object.metadata.name != 'bad-%d'`, i)))
	}
	g := harness.StartGateway(t, harness.GatewayOptions{
		Backends: manifests.String(), Args: []string{"--dns-server", dns.Address},
	})
	g.WaitMetric(t, backends, "admitgate_backend_ready")
	for i := range 4 * backends {
		review := bytes.ReplaceAll(harness.Captured(t, "pod-create"), []byte(`"name":"web","namespace"`),
			fmt.Appendf(nil, `"name":"bad-%d","namespace"`, i))
		response := g.Review(t, "/validate", review)
		if response.Allowed != (i >= backends) ||
			!response.Allowed && response.Result.Message != fmt.Sprintf(`b%d: failed the validation "own"`, i) {
			t.Errorf("bad-%d: got %v", i, response)
		}
	}
	if failures := g.Metric(t, "admitgate_backend_failures_total"); failures > 0 {
		t.Errorf("%v calls have failed", failures)
	}
}

// wantSharedCallRefused checks that a server answers a shared call in the way by which the gateway knows an old one.
func wantSharedCallRefused(t *testing.T, server *harness.Backend) {
	conn, err := grpc.NewClient(server.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Check(t, err)
	defer conn.Close()
	stream, err := backendv1.NewStreamServiceClient(conn).Stream(t.Context())
	harness.Check(t, err)
	harness.Check(t, stream.Send(&backendv1.StreamRequest{
		Calls: []*backendv1.SharedCall{{}}, Requests: []*backendv1.Request{{Uid: "a"}},
	}))
	response, err := stream.Recv()
	harness.Check(t, err)
	if response.GetError() == nil || len(response.GetAnswers()) > 0 {
		t.Errorf("the old server answers a shared call with %v", response)
	}
}
