package capture

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
	"github.com/admitgate/admitgate/test/internal/cluster"
	"github.com/admitgate/admitgate/test/internal/release"
)

const apiPort = 9091

// installation is the chart with replicas in Pods whose ports can be forwarded.
type installation struct {
	*release.Release
	node     *cluster.PortForwarder
	pods     []*corev1.Pod
	replicas []*release.Replica
}

func (i *installation) addReplica(t *testing.T) {
	pod := i.AddPod("gateway")
	replica := i.StartInPod(pod, harness.GatewayOptions{})
	replica.WaitReady(t)
	i.Trust(replica)
	i.node.Route(pod, apiPort, replica.APIAddress)
	i.node.Run(t, pod)
	i.pods = append(i.pods, pod)
	i.replicas = append(i.replicas, replica)
}

// admitgate runs the program with the cluster in $KUBECONFIG.
func (i *installation) admitgate(t *testing.T, args string) harness.Command {
	return i.Command(harness.Binary(t, "cmd/admitgate"), strings.Fields(args)...)
}

// documented runs the first command in a page's console blocks that starts with some text.
func (i *installation) documented(t *testing.T, page, start string) string {
	t.Helper()
	for _, block := range harness.CodeBlocks(t, page, "console") {
		if line, _, _ := strings.Cut(block, "\n"); strings.HasPrefix(line, "$ "+start) {
			return squeeze(i.admitgate(t, strings.TrimPrefix(line, "$ admitgate")).Run(t).OK(t))
		}
	}
	t.Fatalf("%s does not show %s", page, start)
	return ""
}

func squeeze(text string) string {
	return regexp.MustCompile(` +`).ReplaceAllString(text, " ")
}

func TestTheCommandsCoverAllReplicas(t *testing.T) {
	c := shared.Get(t)
	t.Cleanup(func() {
		c.Kubectl(t, "delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--all").OK(t)
	})
	i := &installation{
		Release: release.Install(t, c, "admitgate", release.Chart(t), "gateway.captureBytes=1Mi"),
		node:    c.StartPortForwarder(t),
	}
	i.addReplica(t)
	i.addReplica(t)
	i.Route(i.replicas...)

	scripted, cel := harness.StartScripted(t), harness.StartBundled(t, "cel")
	configMaps := rule("", "configmaps", "CREATE")
	refusing := func(name string) string {
		return fmt.Sprintf(`params: {validations: [{name: v, matchRules: %s, expression: "request.name != '%s'"}]}`,
			configMaps, name)
	}
	original, shadow := cel.Manifest("images", patient, refusing("first")),
		cel.Manifest("images-next", patient, "shadowOf: images")
	files := harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"), shadow+original)
	harness.WantText(t, admitgate(t, "check", "--backends", files).OK(t), "Valid: 2 of 2")
	i.Apply(shadow)
	i.Await("images-next", "NoSuchBackend")
	i.Apply(original)
	i.Apply(scripted.Manifest("slow", patient, "rules: "+configMaps, "params: {only: late, delay: 300ms}"))
	i.Apply(scripted.Manifest("broken", patient, "rules: "+configMaps, "failurePolicy: Ignore",
		"params: {only: late, error: {code: INTERNAL}}"))
	i.Await("images-next", "Routed")
	// The shadow has no params, so it agrees below only if it follows this edit.
	i.Apply(cel.Manifest("images", patient, refusing("bad")))
	for _, name := range []string{"images", "slow", "broken"} {
		i.Await(name, "InForce")
	}
	harness.Eventually(t, func() error { return i.checkShadowDenies(t) })

	t.Run("status", i.testStatus)
	t.Run("kubectl", i.testKubectl)
	t.Run("rights", i.testRights)
	t.Run("capture", i.testCapture)
	t.Run("replicas that are old or lost", i.testOldAndLostReplicas)
}

// checkShadowDenies returns an error until the shadow has its original's new params on each replica.
func (i *installation) checkShadowDenies(t *testing.T) error {
	for _, replica := range i.replicas {
		replica.Review(t, "/validate", configMap("bad", 1))
		if replica.Metric(t, "admitgate_backend_denials_total", "backend", "images-next") == 0 {
			return fmt.Errorf("the shadow has denied nothing on %s", replica.Address)
		}
	}
	return nil
}

type traffic struct {
	Requests, Denied, Failed, FailedOpen int
	Latency                              []struct{ FromMilliseconds, Count float64 }
}

type report struct {
	Backends []struct {
		Name      string
		Recent    traffic
		Agreement struct {
			Agreed int `json:",string"`
		}
	}
	Replicas []struct {
		Name, Error string
		State       *report
	}
}

func decode(t *testing.T, text string) (r report) {
	t.Helper()
	harness.Check(t, json.Unmarshal([]byte(text), &r))
	return r
}

// agreed returns the count of the only shadow.
func (r *report) agreed() (count int) {
	for _, b := range r.Backends {
		count += b.Agreement.Agreed
	}
	return count
}

func (i *installation) testStatus(t *testing.T) {
	for _, replica := range i.replicas {
		replica.Review(t, "/validate", configMap("late", 1))
	}
	harness.WantRefusal(t, i.Kubectl(t, "create", "configmap", "bad"), "images")
	total := func(metric, backend string) (sum int) {
		for _, replica := range i.replicas {
			sum += int(replica.Metric(t, metric, "backend", backend))
		}
		return sum
	}
	requests := total("admitgate_backend_calls_total", "slow")
	harness.Eventually(t, func() error {
		if compared := total("admitgate_shadow_comparisons_total", "images-next"); compared != requests {
			return fmt.Errorf("the shadow has had %d calls of %d", compared, requests)
		}
		return nil
	})

	// Without -n, the context's namespace has no gateway, and so the default one is tried.
	result := i.admitgate(t, "status -o json --kubeconfig "+i.Kubeconfig).Run(t)
	harness.WantText(t, result.Stderr, "Asking each replica in the namespace admitgate of https://")
	r := decode(t, result.OK(t))
	slowCalls := 0.0
	for _, b := range r.Backends {
		for _, bucket := range b.Recent.Latency {
			if b.Name == "slow" && bucket.FromMilliseconds >= 250 {
				slowCalls += bucket.Count
			}
		}
	}
	first, second := r.Replicas[0].State.agreed(), r.Replicas[1].State.agreed()
	if slowCalls < 2 || first == 0 || second == 0 || r.agreed() != first+second {
		t.Errorf("the report does not add up both replicas:\n%s", result.Stdout)
	}

	text := i.documented(t, "docs/monitoring.md", "admitgate status")
	harness.WantText(t, text, i.pods[0].Name, i.pods[1].Name, "the slowest first",
		fmt.Sprintf("\nbroken %d 0 2 2 ", requests), fmt.Sprintf("\nslow %d 0 0 0 ", requests),
		fmt.Sprintf("\nimages %d %d 0 0 ", requests, requests-2))
	if !regexp.MustCompile(`\nslow( \d+){4} \S+ (\d{3,}ms|[\d.]+s)\n`).MatchString(text) {
		t.Errorf("the slow backend's 99th percentile is below 100 ms:\n%s", text)
	}
	harness.WantText(t, i.documented(t, "docs/rollout.md", "admitgate status"),
		fmt.Sprintf("shadow of images: agreed on %d of ", r.agreed()))
}

func (i *installation) testKubectl(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"kubectl-admitgate", "kubectl_complete-admitgate"} {
		harness.Check(t, os.Symlink(harness.Binary(t, "cmd/admitgate"), filepath.Join(dir, name)))
	}
	kubectl := func(args ...string) string {
		command := i.Command("kubectl", args...)
		command.Env = append(command.Env, "PATH="+dir)
		return command.Run(t).OK(t)
	}
	harness.WantText(t, kubectl("admitgate", "status", "-n", "admitgate"), i.pods[0].Name, i.pods[1].Name)
	harness.WantText(t, kubectl("admitgate", "status", "--help"), "kubectl admitgate status [ADDRESS]",
		"  kubectl admitgate status -n admitgate")
	for args, want := range map[string]string{
		"sta":                     "status\t",
		"status -o j":             "json\n:4",
		"status --context e":      "envtest\n:4",
		"scan -n admitg":          "admitgate\n:4",
		"capture --backend image": "images\nimages-next\n:4",
	} {
		harness.WantText(t, kubectl(strings.Fields("__complete admitgate "+args)...), want)
	}

	i.Apply(release.Exception("waiver").Manifest("backendName: slow", "namespaces: [other]", "reason: a test",
		"expires: '2099-01-01T00:00:00Z'"))
	i.Apply(release.Binding("default", "mine").Manifest("backendName: none"))
	// The other tests' kubectl has cached the resources from before the chart.
	cache := "--cache-dir=" + t.TempDir()
	for _, resources := range []string{"admitgate", "admb,nadmb,admex"} {
		harness.WantText(t, kubectl("get", resources, "-o=name", cache), "admissionbackend.admitgate.io/images",
			"namespacedadmissionbackend.admitgate.io/mine", "admissionexception.admitgate.io/waiver")
	}
}

// testRights uses the rights that the docs name. Without get, the apiserver refuses WebSockets, so SPDY is used.
func (i *installation) testRights(t *testing.T) {
	const status = "status -n admitgate --as oncall"
	harness.WantRefusal(t, i.admitgate(t, status).Run(t), "cannot list the gateway's Pods", "forbidden")
	grant := func(verb, resource string) {
		i.Kubectl(t, "-n", "admitgate", "create", "role", verb, "--verb", verb, "--resource", resource).OK(t)
		i.Kubectl(t, "-n", "admitgate", "create", "rolebinding", verb, "--role", verb, "--user", "oncall").OK(t)
	}
	grant("list", "pods")
	harness.Eventually(t, func() error {
		return harness.Lacks(i.admitgate(t, status).Run(t).Stderr, i.pods[0].Name+": no answer", "pods/portforward")
	})
	grant("create", "pods/portforward")
	harness.Eventually(t, func() error { return i.admitgate(t, status).Run(t).Err() })
}

func (i *installation) testCapture(t *testing.T) {
	dir := t.TempDir()
	const capture = "capture -n admitgate --backend broken -o "
	listed := i.admitgate(t, capture+dir).Run(t).OK(t)
	if first, second := strings.Index(listed, i.pods[0].Name), strings.Index(listed, i.pods[1].Name); first < 0 ||
		second < first {
		t.Errorf("the captures of both replicas are not listed, the oldest first:\n%s", listed)
	}
	for _, pod := range i.pods {
		if files, _ := filepath.Glob(dir + "/*-" + pod.Name + "-*-shop-late.yaml"); len(files) != 1 {
			t.Errorf("%s has the files %q", pod.Name, files)
		}
	}

	follower := i.admitgate(t, capture+dir+" --follow").Start(t)
	hears := func(count int, text string) {
		t.Helper()
		harness.Eventually(t, func() error {
			if got := strings.Count(follower.Log.String(), text); got != count {
				return fmt.Errorf("%q is there %d times, want %d", text, got, count)
			}
			return nil
		})
	}
	hears(2, "as it is")
	i.replicas[0].Review(t, "/validate", configMap("late", 1))
	hears(1, "wrote")

	// The follower outlasts a restart, and finds a Pod that starts after it.
	i.replicas[1].Restart(t)
	i.replicas[1].WaitReady(t)
	i.addReplica(t)
	for _, replica := range i.replicas[1:] {
		replica.Review(t, "/validate", configMap("late", 1))
	}
	hears(3, "wrote")
	hears(1, i.pods[1].Name+" has restarted")
	hears(2, "as it is")
	follower.Signal(t, syscall.SIGINT)
	if code := follower.Wait(t); code != 0 {
		t.Errorf("the exit code is %d", code)
	}
}

// lastRelease answers ListBackends with only the fields that the last release has.
type lastRelease struct {
	gatewayv1.UnimplementedGatewayServiceServer
}

func (lastRelease) ListBackends(
	context.Context, *gatewayv1.ListBackendsRequest,
) (*gatewayv1.ListBackendsResponse, error) {
	return &gatewayv1.ListBackendsResponse{Backends: []*gatewayv1.Backend{{Name: "images", Mode: "Warn"}}}, nil
}

func (i *installation) testOldAndLostReplicas(t *testing.T) {
	listener, err := net.Listen("tcp", harness.AnyPort)
	harness.Check(t, err)
	server := grpc.NewServer()
	gatewayv1.RegisterGatewayServiceServer(server, lastRelease{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	old, crashed, pending := i.AddPod("old"), i.AddPod("crashed"), i.AddPod("pending")
	i.node.Route(old, apiPort, listener.Addr().String())
	i.node.Run(t, old)
	i.node.Run(t, crashed)

	// The kubelet's error is awaited only for a moment, which a stalled machine can miss.
	harness.Eventually(t, func() error {
		result := i.admitgate(t, "status -n admitgate").Run(t)
		return harness.Lacks(fmt.Sprintf("%s%sexit %d", squeeze(result.Stdout), result.Stderr, result.Code),
			"\nimages ", "\n"+i.pods[0].Name+" ", old.Name+" - - - - - an older release", "Warn (on "+old.Name+")",
			"slow: not in force on "+old.Name, crashed.Name+": no answer: error forwarding",
			pending.Name+": no answer: its Pod is Pending", "exit 2")
	})
	result := i.admitgate(t, "capture -n admitgate").Run(t)
	harness.WantText(t, result.Stdout, "shop/late")
	harness.WantRefusal(t, result, old.Name+": it has no captures", pending.Name+": no answer")

	pending.Labels["app.kubernetes.io/instance"] = "other"
	_, err = i.Client.CoreV1().Pods(i.Namespace).Update(t.Context(), pending, metav1.UpdateOptions{})
	harness.Check(t, err)
	harness.WantRefusal(t, i.admitgate(t, "status -n admitgate").Run(t), `["admitgate" "other"]: choose one with -l`)
	harness.WantRefusal(t, i.admitgate(t, "status -n default").Run(t), "no Pod runs admitgate serve")
}
