package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
)

// Settings for a gateway's environment. The last one given counts.
const (
	// ShortPauses shortens the pauses of the control loops, and the leader's Lease to 5 s. A shorter one would
	// run out on a busy machine.
	ShortPauses = "ADMITGATE_TEST_SPEEDUP=3"
	// RealPauses keeps the defaults.
	RealPauses = "ADMITGATE_TEST_SPEEDUP=1"
)

// GatewayOptions says how to run `admitgate serve`.
type GatewayOptions struct {
	// Program is the path of admitgate. By default it is built from this tree.
	Program string
	// Backends is the content of a file for --backends; empty for no such flag.
	Backends string
	// Streaming sets grpc.streaming in each of those Backends.
	Streaming bool
	// Args are more arguments. A flag here, as two words, replaces its default.
	Args []string
	// Env is added to the environment.
	Env []string
	// CA issues the certificate in --cert-dir. By default it is a new one.
	CA *CA
	// NoCertDir leaves --cert-dir out.
	NoCertDir bool
	// Unready returns once the gateway listens, whether or not it is ready.
	Unready bool
}

// Gateway is a running `admitgate serve`.
type Gateway struct {
	*Process
	Address        string // of the webhook server
	MetricsAddress string
	APIAddress     string
	BackendsFile   string
	CertDir        string
	CA             *CA
	Client         *http.Client // trusts CA, and speaks HTTP/1.1 as kube-apiserver does
}

// StartGateway runs the gateway and waits until it is ready.
func StartGateway(t T, options GatewayOptions) *Gateway {
	t.Helper()
	g := &Gateway{CA: options.CA}
	if g.CA == nil {
		g.CA = NewCA(t)
	}
	defaults := [][]string{
		{"--listen", AnyPort}, {"--metrics-listen", AnyPort}, {"--api-listen", AnyPort}, {"--shutdown-delay", "0s"},
	}
	if !options.NoCertDir {
		g.CertDir = g.CA.Issue(t, t.TempDir())
		defaults = append(defaults, []string{"--cert-dir", g.CertDir})
	}
	if options.Streaming {
		options.Backends = strings.ReplaceAll(options.Backends, "grpc: {", "grpc: {streaming: true, ")
	}
	if options.Backends != "" {
		g.BackendsFile = WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"), options.Backends)
		defaults = append(defaults, []string{"--backends", g.BackendsFile})
	}
	defaults = slices.DeleteFunc(defaults, func(flag []string) bool { return slices.Contains(options.Args, flag[0]) })
	if options.Program == "" {
		options.Program = Binary(t, "cmd/admitgate")
	}
	g.Process = Command{
		Path: options.Program,
		Args: slices.Concat([]string{"serve"}, slices.Concat(defaults...), options.Args),
		// If the tests run in a Pod, the gateway must not find that Pod's cluster.
		Env: append([]string{"KUBERNETES_SERVICE_HOST="}, options.Env...),
	}.Start(t)
	g.Address = g.listening(t, "--listen", "server", "webhook")
	g.MetricsAddress = g.listening(t, "--metrics-listen", "server", "metrics")
	if i := slices.Index(options.Args, "--api-listen"); i < 0 || options.Args[i+1] != "" {
		g.APIAddress = g.listening(t, "--api-listen", "server", "api")
	}
	g.Client = &http.Client{
		Timeout: Patience,
		Transport: &http.Transport{
			TLSClientConfig: g.CA.ClientConfig(), MaxIdleConnsPerHost: 64,
			DisableCompression: true, // Tests poll the metrics, and gzip would be much of that work.
		},
	}
	t.Cleanup(g.Client.CloseIdleConnections)
	if !options.Unready {
		g.WaitReady(t)
	}
	return g
}

// Get returns a page of the metrics server. Any status but 200 is an error.
func (g *Gateway) Get(path string) ([]byte, error) {
	return readOK(g.Client.Get("http://" + g.MetricsAddress + path))
}

// Status returns what `admitgate status` prints.
func (g *Gateway) Status(t T) string {
	t.Helper()
	return Command{Path: Binary(t, "cmd/admitgate"), Args: []string{"status", g.APIAddress}}.Run(t).OK(t)
}

// WaitReady waits for /readyz.
func (g *Gateway) WaitReady(t T) {
	t.Helper()
	Eventually(t, func() error {
		if g.hasExited() {
			t.Fatalf("the gateway ended before it was ready")
		}
		_, err := g.Get("/readyz")
		return err
	})
}

// TryReview posts a review to a path such as "/mutate". Anything but a response
// is an error. Unlike Review, any goroutine may call it.
//
// Unless the path states a timeout, the review has the longest, since a busy machine can stall for the default 10 s.
func (g *Gateway) TryReview(path string, review []byte) (*admissionv1.AdmissionResponse, error) {
	if !strings.Contains(path, "?") {
		path += "?timeout=30s"
	}
	return g.post(context.Background(), path, review)
}

// TryReviewWithin posts a review as the apiserver does: it states the timeout, and gives up then.
func (g *Gateway) TryReviewWithin(
	ctx context.Context, path string, review []byte, timeout time.Duration,
) (*admissionv1.AdmissionResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return g.post(ctx, fmt.Sprintf("%s?timeout=%v", path, timeout), review)
}

func (g *Gateway) post(ctx context.Context, path string, review []byte) (*admissionv1.AdmissionResponse, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+g.Address+path, bytes.NewReader(review))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	body, err := readOK(g.Client.Do(request))
	if err != nil {
		return nil, err
	}
	var reply admissionv1.AdmissionReview
	if err := json.Unmarshal(body, &reply); err != nil {
		return nil, err
	}
	if reply.Response == nil {
		return nil, fmt.Errorf("the reply has no response: %.200s", body)
	}
	return reply.Response, nil
}

// Review posts a review to a path such as "/mutate", and returns the response.
func (g *Gateway) Review(t T, path string, review []byte) *admissionv1.AdmissionResponse {
	t.Helper()
	response, err := g.TryReview(path, review)
	Check(t, err)
	return response
}

// Captured returns a review from testdata/reviews, such as "pod-create".
func Captured(t T, name string) []byte {
	t.Helper()
	review, err := os.ReadFile(Path(t, "testdata/reviews/"+name+".json"))
	Check(t, err)
	return review
}

func readOK(response *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(body)))
	}
	return body, err
}
