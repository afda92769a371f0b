package install

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/internal/harness"
	charts "github.com/admitgate/admitgate/test/internal/release"
)

// sharedSite gives a test its turn on the shared release, which has the default values.
func sharedSite(t *testing.T) *site {
	t.Helper()
	r := stopped(t)
	return newSite(t, charts.Attach(t, r.Cluster, r.name))
}

func TestWithDefaultValuesOnlyTheGatewayCallsABackendAndItsCallsAreBalanced(t *testing.T) {
	current := charts.Current(t)
	s := sharedSite(t)
	s.rollGateway(current)
	s.node.Roll(current)
	s.Apply(charts.Backend("names").Manifest("bundled: cel", patient, "reuseAnswers: 0s",
		strings.Replace(noBadNames, "'bad'", "'bad' && object.?data.a.orValue('') != 'b'", 1)))
	s.Apply(charts.Backend("baseline").Manifest("bundled: pod-security", patient,
		"params: {level: baseline, version: latest}"))
	s.Await("names", "InForce")
	s.Await("baseline", "InForce")
	harness.Check(t, s.admitsGood())
	harness.Check(t, s.deniesBad("names"))
	harness.WantText(t, fmt.Sprint(s.TryCreate("/api/v1/namespaces/default/pods",
		`{"metadata": {"name": "a"}, "spec": {"hostPID": true, "containers": [{"name": "a", "image": "a"}]}}`)),
		"baseline: violates", "hostPID")

	for _, deployment := range []string{"admitgate-cel", "admitgate-pod-security"} {
		wantOnlyTheGateway(s, s.node.Pods(deployment)[0])
	}

	// A backend logs no call, so the bytes that each replica reads show which one gets the large objects.
	const size = 100_000
	large := `{"metadata": {"name": "a"}, "data": {"a": "` + strings.Repeat("x", size) + `"}}`
	for i, pod := range s.node.Pods("admitgate-cel") {
		before := bytesRead(t, pod.Containers[0])
		harness.Eventually(t, func() error {
			harness.Check(t, s.TryCreate("/api/v1/namespaces/default/configmaps", large))
			if bytesRead(t, pod.Containers[0])-before < 3*size {
				return fmt.Errorf("replica %d gets no calls", i)
			}
			return nil
		})
	}
}

func bytesRead(t *testing.T, b *harness.Backend) (count int) {
	t.Helper()
	counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", b.PID()))
	harness.Check(t, err)
	_, err = fmt.Sscanf(string(counters), "rchar: %d", &count)
	harness.Check(t, err)
	return count
}

// wantOnlyTheGateway fails the test unless a Pod answers the gateway's certificate, and no other client.
func wantOnlyTheGateway(s *site, pod *charts.Pod) {
	t := s.t
	t.Helper()
	showing := func(dir string) credentials.TransportCredentials {
		// It is the server's check that is tested, so the client makes none.
		config := &tls.Config{InsecureSkipVerify: true}
		if dir != "" {
			pair, err := tls.LoadX509KeyPair(dir+"/tls.crt", dir+"/tls.key")
			harness.Check(t, err)
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return &pair, nil
			}
		}
		return credentials.NewTLS(config)
	}
	secret := func(name string) string { return charts.AwaitMount(t, s.Cluster, s.Namespace, name) }
	for _, container := range pod.Containers {
		for client, credential := range map[string]credentials.TransportCredentials{
			"the gateway":               showing(secret("admitgate-backend-client")),
			"plaintext":                 insecure.NewCredentials(),
			"no certificate":            showing(""),
			"another CA's certificate":  showing(harness.NewCA(t).Issue(t, t.TempDir(), "admitgate.admitgate.svc")),
			"another backend":           showing(secret("admitgate-pod-security-issued-tls")),
			"the webhook's certificate": showing(secret("admitgate-tls")),
		} {
			want := codes.Unavailable
			if client == "the gateway" {
				want = codes.OK
			}
			if err := checkHealth(t, container.Address, credential); status.Code(err) != want {
				t.Errorf("a client with %s got %v, want %v", client, err, want)
			}
		}
	}
}

func checkHealth(t *testing.T, address string, credential credentials.TransportCredentials) error {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(credential), grpc.WithNoProxy())
	harness.Check(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	_, err = healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{})
	return err
}
