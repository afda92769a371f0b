package capture

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"google.golang.org/grpc"

	"github.com/admitgate/admitgate/internal/harness"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// denying starts a gateway with no cluster that denies everything.
func denying(t *testing.T, args ...string) *harness.Gateway {
	backends := harness.StartScripted(t).Manifest("no-way", patient, "params: {deny: {message: never}}")
	return harness.StartGateway(t, harness.GatewayOptions{Backends: backends, Args: args})
}

func configMap(name string, size int) []byte {
	return fmt.Appendf(nil,
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",
  "request":{"uid":"1","operation":"CREATE","namespace":"shop","name":%q,
		"kind":{"version":"v1","kind":"ConfigMap"},"resource":{"version":"v1","resource":"configmaps"},
		"object":{"data":{"a":%q}}}}`, name, strings.Repeat("a", size))
}

func TestAFollowerThatStallsHoldsUpNobodyAndHearsWhatItMissed(t *testing.T) {
	g := denying(t, "--capture-bytes", "256Ki")
	g.Review(t, "/validate", configMap("before", 1))
	follower := command(t, "capture", g.APIAddress, "--follow").Start(t)
	hears := func(text string) {
		t.Helper()
		harness.Eventually(t, func() error { return harness.Lacks(follower.Log.String(), text) })
	}
	hears("shop/before")
	g.Review(t, "/validate", configMap("too-large", 100<<10))
	hears("Missed 1:")

	follower.Freeze(t)
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for range 25 {
				if _, err := g.TryReview("/validate", configMap("flood", 20<<10)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	senders.Wait()
	g.Review(t, "/validate", configMap("after", 1))
	follower.Thaw(t)
	hears("shop/after")
	follower.Signal(t, syscall.SIGINT)
	code := follower.Wait(t)

	output := follower.Log.String()
	missed := 0
	for _, match := range regexp.MustCompile(`Missed (\d+):`).FindAllStringSubmatch(output, -1) {
		n, _ := strconv.Atoi(match[1])
		missed += n
	}
	seen := strings.Count(output, "no-way: denied")
	if code != 0 || missed < 50 || seen+missed != 103 {
		t.Errorf("exit code %d, with %d seen and %d missed of 103:\n%s", code, seen, missed, output)
	}
}

func TestEveryPageIsFetchedAndNoFileIsReplaced(t *testing.T) {
	g := denying(t, "--capture-bytes", "32Mi")
	for _, size := range []int{600 << 10, 600 << 10, 5 << 20, 1} { // one is above gRPC's default limit
		g.Review(t, "/validate", configMap("a", size))
	}
	files := fetch(t, g)
	if len(files) != 4 {
		t.Fatalf("got %q", files)
	}
	harness.WriteFile(t, files[3], "edited")
	again := admitgate(t, "capture", g.APIAddress, "-o", filepath.Dir(files[3]))
	harness.WantText(t, again.OK(t), "left "+files[3]+" as it is")
	text, err := os.ReadFile(files[3])
	if string(text) != "edited" || again.Stderr != "" {
		t.Errorf("the file holds %.50q (%v), and the command said %q", text, err, again.Stderr)
	}
	harness.WantText(t, admitgate(t, "capture", g.APIAddress, "--backend", "shop/limits").Stderr, "No capture matches")
	harness.WantRefusal(t, admitgate(t, "capture", g.APIAddress, "-o", files[3]), "--output", "not a directory")
}

func TestAnHTTPClientCanReplayAndLearnsOfARestart(t *testing.T) {
	g := denying(t, "--capture-bytes", "256Ki")
	g.Review(t, "/validate", configMap("a", 1))
	get := func(query string) string {
		return harness.Command{
			Path: "curl", Args: []string{
				"--disable", "--silent", "--noproxy", "*", "http://" + g.APIAddress + "/v1/captures" + query,
			},
		}.Run(t).OK(t)
	}
	var page struct {
		Cursor   string
		Captures []struct{ Object json.RawMessage }
	}
	harness.Check(t, json.Unmarshal([]byte(get("?backend=no-way&denied=true")), &page))
	replay := command(t, "check", "--backends", g.BackendsFile, "-")
	replay.Stdin = string(page.Captures[0].Object)
	harness.WantText(t, replay.Run(t).Stdout, "DENIED (403 Forbidden) CREATE ConfigMap shop/a")
	explain := harness.Command{Path: "curl", Stdin: replay.Stdin, Args: []string{
		"--disable", "--silent", "--noproxy", "*", "-H", "Content-Type: application/json", "--data-binary", "@-",
		"http://" + g.APIAddress + "/v1/explain",
	}}
	harness.WantText(t, explain.Run(t).OK(t), `"outcome":"denied"`)

	harness.WantText(t, get("?cursor="+page.Cursor), `"captures":[]`)
	g.Restart(t)
	g.WaitReady(t)
	g.Review(t, "/validate", configMap("b", 1))
	harness.WantText(t, get("?cursor="+page.Cursor), "has restarted")
}

func TestTheErrorsNameTheirCause(t *testing.T) {
	g := denying(t)
	harness.WantRefusal(t, admitgate(t, "capture", g.APIAddress), "capture is off", "--capture-bytes")

	serve := func(flags ...string) harness.Result {
		return admitgate(t, append([]string{
			"serve", "--backends", g.BackendsFile, "--cert-dir", g.CertDir, "--listen", harness.AnyPort,
			"--metrics-listen", harness.AnyPort,
		}, flags...)...)
	}
	harness.WantRefusal(t, serve("--capture-bytes=1Mi", "--api-listen="), "needs --api-listen on loopback")
	harness.WantRefusal(t, serve("--capture-bytes=16", "--api-listen", harness.AnyPort), "at least 256Ki")

	listener, err := net.Listen("tcp", harness.AnyPort)
	harness.Check(t, err)
	older := grpc.NewServer()
	gatewayv1.RegisterGatewayServiceServer(older, gatewayv1.UnimplementedGatewayServiceServer{})
	go func() { _ = older.Serve(listener) }()
	harness.WantRefusal(t, admitgate(t, "capture", listener.Addr().String()), "older release")
	older.Stop()
	harness.WantRefusal(t, admitgate(t, "capture", listener.Addr().String(), "--follow"), "no answer", "-n NAMESPACE")
}
