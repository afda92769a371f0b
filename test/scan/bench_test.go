//go:build linux

package scan

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

const (
	benchNamespaces = 20
	benchPod        = `
apiVersion: v1
kind: Pod
metadata: {name: model, namespace: bench-0, labels: {test: bench, app: web, tier: front},
  annotations: {example.com/owner: shop}}
spec:
  containers:
    - name: app
      image: registry.example.com/shop/web:latest
      ports: [{name: http, containerPort: 8080}]
      env: [{name: MODE, value: production}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
      readinessProbe: {httpGet: {path: /ready, port: http}}
      volumeMounts: [{name: config, mountPath: /etc/web}]
    - {name: proxy, image: "registry.example.com/proxy:1.2", resources: {limits: {memory: 64Mi}}}
  volumes: [{name: config, configMap: {name: web}}]
`
)

var (
	benchPods = flag.Int("pods", 5_000,
		"the Pods of BenchmarkScan's smaller cluster; the larger has ten times as many")
	benchRounds = flag.Int("rounds", 7, "how often BenchmarkScan scans each cluster with each output")

	benchOutputs = []string{"table", "json", "policyreport"}
)

// BenchmarkScan keeps its own time, so it wants -benchtime 1x. No figure fails it.
// Each size has a cluster of its own, so that the sizes can take turns.
func BenchmarkScan(b *testing.B) {
	small := newBenchCluster(b, cluster.Start(b), *benchPods)
	large := newBenchCluster(b, cluster.Start(b), *benchPods*10)
	fmt.Printf("\n%d cores, %s. Medians of %d rounds, with the least and the most.\n\n", runtime.NumCPU(),
		runtime.Version(), *benchRounds)
	measure(b, os.Stdout, small, large, *benchRounds)
}

// TestTheBenchmarkWorks keeps it from rotting.
func TestTheBenchmarkWorks(t *testing.T) {
	t.Parallel()
	c := newBenchCluster(t, shared.Get(t), 30)
	measure(t, t.Output(), c, c, 1)
}

// measure writes a table of the scans, and one of how they grow.
func measure(t testing.TB, out io.Writer, small, large benchCluster, rounds int) {
	// The first scan warms the backend and the apiserver.
	small.scan(t, benchOutputs[0])
	large.scan(t, benchOutputs[0])
	ofSmall := map[string][]scanCost{}
	ofLarge := map[string][]scanCost{}
	for range rounds {
		for _, output := range benchOutputs {
			ofSmall[output] = append(ofSmall[output], small.scan(t, output))
			ofLarge[output] = append(ofLarge[output], large.scan(t, output))
		}
	}

	fmt.Fprintln(out, "| Output | Pods | Time, s | Time for each Pod, µs | CPU for each Pod, µs | Peak memory, "+
		"MiB |\n|---|---|---|---|---|---|")
	for _, output := range benchOutputs {
		writeCosts(out, output, small.pods, ofSmall[output])
		writeCosts(out, output, large.pods, ofLarge[output])
	}
	fmt.Fprintf(out, "\n| Output | Time of %d Pods over that of %d | The same for CPU |\n|---|---|---|\n", large.pods,
		small.pods)
	for _, output := range benchOutputs {
		writeGrowth(out, output, ofSmall[output], ofLarge[output])
	}
}

// scanCost is what the scan's process took. Linux starts its peak from that of the test, so a small one reads too high.
type scanCost struct {
	wall, cpu time.Duration
	peakBytes int64
}

func writeCosts(out io.Writer, output string, pods int, costs []scanCost) {
	var seconds, wallForEach, cpuForEach, peak []float64
	for _, cost := range costs {
		seconds = append(seconds, cost.wall.Seconds())
		wallForEach = append(wallForEach, float64(cost.wall.Microseconds())/float64(pods))
		cpuForEach = append(cpuForEach, float64(cost.cpu.Microseconds())/float64(pods))
		peak = append(peak, float64(cost.peakBytes)/(1<<20))
	}
	fmt.Fprintf(out, "| `%s` | %d | %s | %s | %s | %s |\n", output, pods, spread(seconds, 1), spread(wallForEach, 0),
		spread(cpuForEach, 0), spread(peak, 0))
}

// writeGrowth divides within each round, since a machine's speed drifts between them.
func writeGrowth(out io.Writer, output string, small, large []scanCost) {
	var wall, cpu []float64
	for round := range small {
		wall = append(wall, large[round].wall.Seconds()/small[round].wall.Seconds())
		cpu = append(cpu, large[round].cpu.Seconds()/small[round].cpu.Seconds())
	}
	fmt.Fprintf(out, "| `%s` | %s | %s |\n", output, spread(wall, 1), spread(cpu, 1))
}

// spread gives the median, the least and the most.
func spread(values []float64, decimals int) string {
	sorted := slices.Sorted(slices.Values(values))
	last := len(sorted) - 1
	median := (sorted[last/2] + sorted[len(sorted)/2]) / 2
	return fmt.Sprintf("%.*f (%.*f to %.*f)", decimals, median, decimals, sorted[0], decimals, sorted[last])
}

// benchCluster is a cluster with its Pods, and the arguments that scan it.
type benchCluster struct {
	pods int
	args []string
}

// newBenchCluster stores Pods that have no owner and each break two rules, so that no result is merged.
func newBenchCluster(t testing.TB, c *cluster.Cluster, pods int) benchCluster {
	var objects string
	for i := range benchNamespaces {
		objects += fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: bench-%d}\n---\n", i)
	}
	c.Objects.Create(t, objects+benchPod).OK(t)
	var model corev1.Pod
	stored := c.Kubectl(t, "get", "pod", "model", "--namespace=bench-0", "--output=json", "--show-managed-fields").OK(t)
	harness.Check(t, json.Unmarshal([]byte(stored), &model))
	rules := validations(noLatest, validation("team", rule("/v1/pods"), "has(object.metadata.labels.team)"))
	backends := harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"),
		harness.StartBundled(t, "cel").Manifest("pods", rules, "objectSelector: {matchLabels: {test: bench}}"))
	fill(t, c, model, 1, pods)
	return benchCluster{pods: pods, args: []string{"scan", "--kubeconfig", c.Kubeconfig, "--backends", backends}}
}

// scan fails unless the output names each Pod.
func (c benchCluster) scan(t testing.TB, output string) scanCost {
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	harness.Check(t, err)
	defer os.Remove(out.Name())
	defer out.Close()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), harness.Binary(t, "cmd/admitgate"),
		slices.Concat(c.args, []string{"--output", output})...)
	cmd.Stdout = out
	cmd.Stderr = &stderr
	start := time.Now()
	err = cmd.Run()
	took := time.Since(start)
	if cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("%v: %s", err, &stderr)
	}
	_, err = out.Seek(0, 0)
	harness.Check(t, err)
	found := 0
	for lines := bufio.NewScanner(out); lines.Scan(); {
		found += strings.Count(lines.Text(), "breaks no-latest")
	}
	if found != c.pods {
		t.Fatalf("%d of %d Pods are named", found, c.pods)
	}
	state := cmd.ProcessState
	return scanCost{
		wall: took, cpu: state.UserTime() + state.SystemTime(),
		peakBytes: state.SysUsage().(*syscall.Rusage).Maxrss << 10,
	}
}

// fill copies a Pod straight into etcd, since to create so many takes minutes, and waits until the
// apiserver serves the last.
func fill(t testing.TB, c *cluster.Cluster, pod corev1.Pod, from, to int) {
	const perTransaction = 100
	started, err := os.ReadFile(filepath.Join(filepath.Dir(c.Kubeconfig), "kube-apiserver.started"))
	harness.Check(t, err)
	etcd := regexp.MustCompile(`--etcd-servers=(\S+)`).FindSubmatch(started)[1]
	pod.ResourceVersion = ""
	for ; from < to; from += perTransaction {
		var puts []any
		for i := from; i < min(from+perTransaction, to); i++ {
			pod.Name = fmt.Sprint("web-", i)
			pod.Namespace = fmt.Sprint("bench-", i%benchNamespaces)
			pod.UID = uuid.NewUUID()
			value, err := json.Marshal(pod)
			harness.Check(t, err)
			puts = append(puts, map[string]any{
				"requestPut": map[string][]byte{
					"key": []byte("/registry/pods/" + pod.Namespace + "/" + pod.Name), "value": value,
				},
			})
		}
		body, err := json.Marshal(map[string]any{"success": puts})
		harness.Check(t, err)
		reply, err := http.Post(string(etcd)+"/v3/kv/txn", "application/json", bytes.NewReader(body))
		harness.Check(t, err)
		harness.Check(t, reply.Body.Close())
		if reply.StatusCode != http.StatusOK {
			t.Fatalf("etcd answers %s", reply.Status)
		}
	}
	pods := kubernetes.NewForConfigOrDie(c.Config).CoreV1().Pods(pod.Namespace)
	harness.Eventually(t, func() error {
		_, err := pods.Get(t.Context(), pod.Name, metav1.GetOptions{ResourceVersion: "0"}) // from its cache
		return err
	})
}
