package observe

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/admitgate/admitgate/gateway"
	"github.com/admitgate/admitgate/internal/harness"
)

func TestTheDecisionLog(t *testing.T) {
	t.Parallel()
	b := harness.StartScripted(t)
	backends := b.Manifest("add", patient, "params: {patch: [{op: add, path: /metadata/labels/team, value: a-value}]}",
		creating("pods")) +
		b.Manifest("judge", patient, "params: {deny: {message: a-message}}", creating("pods"))
	for which, want := range map[string]int{"all": 2, "notable": 1, "none": 0} {
		g := harness.StartGateway(t, harness.GatewayOptions{
			Backends: backends, Args: []string{"--decision-log", which},
		})
		uid := string(g.Review(t, "/mutate", harness.Captured(t, "pod-create")).UID)
		g.Review(t, "/validate", harness.Captured(t, "pod-create"))
		g.Signal(t, syscall.SIGTERM)
		g.Wait(t)
		log := g.Log.String()
		if got := g.Log.Find("decision", "uid", uid, "resource", "pods", "operation", "CREATE", "namespace",
			"shop"); len(got) != want {
			t.Errorf("%s: want %d lines in:\n%s", which, want, log)
		}
		if which == "all" {
			harness.WantText(t, log, `"user":"`, `"verdict":"refused"`, `"code":403`, `"message":"a-message"`,
				`"backend":"add","mode":"Enforce","outcome":"patched","milliseconds":`,
				`"paths":["/metadata/labels/team"]`)
		}
		if strings.Contains(log, "a-value") {
			t.Errorf("%s: a value is in:\n%s", which, log)
		}
	}
}

func TestWrongFlagsAreNamed(t *testing.T) {
	t.Parallel()
	for flag, value := range map[string]string{
		"--decision-log": "some", "--alert-url": "ftp://user:hunter2@127.0.0.1", "--alertmanager-url": "127.0.0.1:9093",
		"--otlp-endpoint": "http://127.0.0.1:4318/v1/traces",
	} {
		if result := admitgate(t, "", "serve", flag, value); result.Code != 2 ||
			!strings.Contains(result.Stderr, flag) || strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("%s: %+v", flag, result)
		}
	}
}

// TestABlockedLogAndACleanExit runs the gateway in this process, and alone, so that goleak sees only its goroutines.
func TestABlockedLogAndACleanExit(t *testing.T) {
	b, ca, spans, alerts := harness.StartScripted(t), harness.NewCA(t), startCollector(t), startReceiver(t)
	options := gateway.ServeOptions{
		Listen: harness.AnyPort, MetricsListen: harness.AnyPort,
		Backends: harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"),
			b.Manifest("judge", patient, "params: {deny: {message: refused}}")+b.Manifest("hung", "mode: Audit",
				"timeout: 100ms", "params: {hang: true}")),
		Cluster:      gateway.ClusterOptions{Namespace: "admitgate", RegistrationName: "admitgate"},
		Certificates: gateway.CertificateOptions{Dir: ca.Issue(t, t.TempDir()), Overlap: time.Minute},
		Admission: gateway.AdmissionOptions{
			MaxReviewBytes: 1 << 20, MaxInflightBytes: 8 << 20, MaxBackendCalls: 10, AuditWorkers: 2,
			AuditQueueSize: 10, AuditQueueBytes: 1 << 20,
		},
		Observe: gateway.ObserveOptions{
			DecisionLog: "all", APIListen: harness.AnyPort, AlertURLs: []string{alerts.URL},
			OTLPEndpoint: spans.address,
		},
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

	pipe, log := io.Pipe()
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { log.CloseWithError(gateway.Serve(ctx, options, log)) })
	defer pipe.Close()
	defer serving.Wait()
	defer stop()
	// Nobody reads the log after its last address.
	addresses := map[string]string{}
	for lines := json.NewDecoder(pipe); addresses["webhook"] == "" || addresses["metrics"] == "" ||
		addresses["api"] == ""; {
		var entry harness.Entry
		harness.Check(t, lines.Decode(&entry))
		addresses[entry.Text("server")] = entry.Text("address")
	}
	g := &harness.Gateway{
		Address: addresses["webhook"], MetricsAddress: addresses["metrics"], APIAddress: addresses["api"],
		Client: &http.Client{Timeout: harness.Patience, Transport: &http.Transport{TLSClientConfig: ca.ClientConfig()}},
	}
	defer g.Client.CloseIdleConnections()
	harness.Eventually(t, func() error { _, err := g.Get("/readyz"); return err })

	// Long names fill the log's buffer sooner.
	long := strings.Repeat("\U0001F6AA", 512)
	review := strings.ReplaceAll(
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",
  "request":{"uid":"@","operation":"CREATE","name":"@","namespace":"@",
		"userInfo":{"username":"@"},"resource":{"group":"@","version":"v1","resource":"@"},"object":{}}}`, "@", long)
	for range 400 {
		if g.Review(t, "/validate", []byte(review)).Allowed {
			t.Fatal("allowed")
		}
	}
	g.WaitMetric(t, 1, "admitgate_log_lines_dropped_total", "reason", "blocked")
	harness.WantText(t, explain(t, g, "", bigPod), "judge: refused")
}
