package languages

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/admitgate/admitgate/internal/harness"
)

// callWith makes one call on a new connection, with the certificate in a folder. It does not check the server's.
func callWith(t *testing.T, dir, address string) error {
	pair, err := tls.LoadX509KeyPair(dir+"/tls.crt", dir+"/tls.key")
	harness.Check(t, err)
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{
		InsecureSkipVerify:   true,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
	})))
	harness.Check(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	_, err = healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{})
	return err
}

// The backends get no --tls-client-name, so only a certificate's usage keeps one backend from calling another.
func TestEachSDKServesWithTheFilesThatTheGatewayIssues(t *testing.T) {
	const namespace = "issued"
	c := shared.Get(t)
	c.Objects.CreateNamespaces(t, namespace)
	clientDir := c.MountSecret(t, namespace, "admitgate-backend-client", 0)
	servers, relays, dirs := map[string]*harness.Process{}, map[string]*harness.Relay{}, map[string]string{}
	var backends string
	for _, language := range languages {
		c.Kubectl(t, "create", "secret", "generic", language, "--namespace", namespace).OK(t)
		dirs[language] = c.MountSecret(t, namespace, language, 0)
		command := twin(t, "short", language, append(secret(dirs[language]).flags(), "--listen", harness.AnyPort)...)
		stopped := command.Start(t)
		stopped.WaitLog(t, "waiting for the TLS files")
		stopped.Signal(t, syscall.SIGTERM)
		if code := stopped.Wait(t); code != 0 {
			t.Errorf("%s: exit code %d after SIGTERM, while it waits", language, code)
		}
		servers[language], relays[language] = command.Start(t), harness.StartRelay(t, harness.AnyPort)
		servers[language].WaitLog(t, "waiting for the TLS files")
		backends += fmt.Sprintf(`---
{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: %[1]s},
 spec: {grpc: {address: %[2]q, tls: {issueTo: {namespace: %[3]s, name: %[1]s}}}}}
`, language, relays[language].Address, namespace)
	}
	options := harness.GatewayOptions{
		Backends: backends, Unready: true, Env: []string{harness.ShortPauses},
		Args: []string{
			"--kubeconfig", c.Kubeconfig, "--namespace", namespace, "--backend-ca-secret=ca", "--cert-overlap=1s",
		},
	}
	g := harness.StartGateway(t, options)
	for _, language := range languages {
		relays[language].Route(servers[language].WaitLog(t, "listening").Text("address"))
	}
	g.WaitReady(t) // It has the description of each.
	first := t.TempDir()
	harness.Eventually(t, func() error {
		return harness.Command{Path: "cp", Args: []string{clientDir + "/tls.crt", clientDir + "/tls.key", first}}.
			Run(t).Err()
	})
	for language, relay := range relays {
		harness.Check(t, callWith(t, first, relay.Address))
		if callWith(t, dirs["go"], relay.Address) == nil {
			t.Errorf("%s serves a client with a backend's certificate", language)
		}
	}

	c.Kubectl(t, "annotate", "secret", "ca", "--namespace", namespace, "admitgate.io/rotate=now").OK(t)
	g.WaitLog(t, "backend CA written", "step", "drop")
	harness.Eventually(t, func() error {
		if strings.Count(read(t, clientDir+"/ca.crt"), "BEGIN") > 1 {
			return errors.New("the gateway still trusts the old CA")
		}
		for language, relay := range relays {
			if callWith(t, first, relay.Address) == nil {
				return fmt.Errorf("%s still trusts the old CA", language)
			}
		}
		return nil
	})
	harness.StartGateway(t, options).WaitReady(t) // on new connections, with the new CA alone
}
