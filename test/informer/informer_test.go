// Package informer tests the Go SDK's informer example, behind a gateway and a real kube-apiserver.
package informer

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/services/contract"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

func TestAHostIsJudgedByTheClusterOnceTheCacheIsFilled(t *testing.T) {
	c := cluster.Start(t)
	create := func(namespace, host string, args ...string) harness.Result {
		return c.Kubectl(t, append([]string{"create", "ingress", host, "-n", namespace, "--rule", host + "/=web:80"},
			args...)...)
	}
	c.Objects.CreateNamespaces(t, "shop")
	create("shop", "first.example").OK(t)

	// The backend runs as a user who may not list Ingresses yet, so its cache stays empty.
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	harness.Check(t, err)
	for _, user := range config.AuthInfos {
		user.Impersonate = "hosts"
	}
	kubeconfig := t.TempDir() + "/kubeconfig"
	harness.Check(t, clientcmd.WriteToFile(*config, kubeconfig))
	backend := harness.StartBackend(t, harness.Command{
		Path: harness.Binary(t, "services/sdk/examples/informer"),
		Args: []string{"--kubeconfig", kubeconfig, "--plaintext"},
	})
	conn, err := grpc.NewClient(backend.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Check(t, err)
	defer conn.Close()
	health, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
	if health.GetStatus() != healthv1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("with an empty cache, its health is %v, %v", health, err)
	}

	ca := harness.NewCA(t)
	// Without pinned rules, a new gateway would wait for the backend.
	const rules = "rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], " +
		"operations: [CREATE, UPDATE]}]"
	gateway := harness.StartGateway(t, harness.GatewayOptions{
		CA: ca, Backends: backend.Manifest("hosts", "timeout: 20s", "roles: [Validator]", rules),
	})
	c.Objects.Create(t, fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: admitgate}
webhooks:
  - {name: all.admitgate.io, clientConfig: {url: "https://%s/validate", caBundle: %s}, %s,
     admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 30}
`, gateway.Address, base64.StdEncoding.EncodeToString(ca.PEM), rules)).OK(t)
	refused := func(host, why string) {
		t.Helper()
		harness.Eventually(t, func() error {
			if result := create("default", host, "--dry-run=server"); result.Code == 0 ||
				!strings.Contains(result.Stderr, why) {
				return fmt.Errorf("%+v", result)
			}
			return nil
		})
	}
	refused("free.example", "hosts")

	c.Kubectl(t, "create", "clusterrole", "hosts", "--verb=list,watch", "--resource=ingresses").OK(t)
	c.Kubectl(t, "create", "clusterrolebinding", "hosts", "--clusterrole=hosts", "--user=hosts").OK(t)
	refused("first.example", "is taken by another namespace")
	create("shop", "second.example").OK(t)
	refused("second.example", "is taken by another namespace")
	c.Kubectl(t, "create", "ingress", "more", "-n", "shop", "--rule", "second.example/more=web:80").OK(t)
	backend.WaitLog(t, "readiness changed")
	contract.Test(t, backend.Address, contract.Options{Plaintext: true, Strict: true, Timeout: harness.Patience})
}
