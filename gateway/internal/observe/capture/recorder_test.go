package capture

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

func newRecorder(bytes int64) *Recorder {
	return &Recorder{Ring: NewRing(bytes), Cluster: cluster.None{}, Redactor: &redact.Redactor{}}
}

func decide(t testing.TB, body []byte, backends ...*backend.Backend) *dispatch.Result {
	t.Helper()
	r, err := review.Parse(body)
	harness.Check(t, err)
	d := dispatch.New(dispatch.Options{Cluster: cluster.None{}})
	d.SetTable(routing.NewTable(backends))
	result, err := d.Decide(t.Context(), routing.Route{Role: routing.Validate}, r, apis.MaxTimeout)
	harness.Check(t, err)
	return result
}

var denier = fake.New("no", "", fake.Denying("no"))

// captured returns the capture of a result, or nil.
func captured(result *dispatch.Result) *gatewayv1.Capture {
	return capturedShadow(result, nil)
}

func capturedShadow(result *dispatch.Result, comparison *verdict.Comparison) *gatewayv1.Capture {
	r := newRecorder(MinBytes)
	r.RecordQueued(&dispatch.QueuedResult{Result: result, Comparison: comparison})
	captures, _, _ := r.Ring.Since(0)
	return append(captures, nil)[0]
}

func creation(resource, namespace, name, object string) []byte {
	return fmt.Appendf(nil,
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE",
		"resource":{"version":"v1","resource":%q},"namespace":%q,"name":%s,
		"options":{"kind":"CreateOptions"},"object":%s}}`,
		resource, namespace, jsondoc.NewString(name).Bytes(), object)
}

func configMap(namespace string, size int) []byte {
	return creation("configmaps", namespace, "a", `{"data":{"a":"`+strings.Repeat("a", size)+`"}}`)
}

func TestACaptureHoldsTheRequestAsItCame(t *testing.T) {
	files, err := filepath.Glob(harness.Path(t, "testdata/reviews/*.json"))
	harness.Check(t, err)
	if len(files) == 0 {
		t.Fatal("there is no review to try")
	}
	for _, file := range files {
		body, err := os.ReadFile(file)
		harness.Check(t, err)
		result := decide(t, body, denier)
		if result.Review.HoldsSecrets() {
			continue
		}
		got := saved(t, captured(result)).Review
		want := result.Review
		want.Request.DryRun = true
		// YAML sorts the members of an object.
		sameJSON := cmp.Comparer(func(a, b []byte) bool {
			x, _ := jsondoc.ParseOptional(a)
			y, _ := jsondoc.ParseOptional(b)
			return jsondoc.Equal(x, y)
		})
		if diff := cmp.Diff(want.Prepare(review.ManagedFields, nil), got.Prepare(review.ManagedFields, nil),
			protocmp.Transform(), sameJSON); diff != "" {
			t.Errorf("%s: %s", file, diff)
		}
	}
}

func TestWhatIsCaptured(t *testing.T) {
	allowing := fake.New("yes", "", fake.Patching(""))
	comparison := func(agreement verdict.Agreement, sawSecrets bool) *verdict.Comparison {
		return &verdict.Comparison{
			Original: verdict.Original{Backend: "old", SawSecrets: sawSecrets}, Agreement: agreement,
			Paths: []string{"/data/a"},
		}
	}
	failing := fake.New("down", "failurePolicy: Ignore",
		func(context.Context, *backendv1.Request) (backend.Reply, *verdict.Failure) {
			return backend.Reply{}, &verdict.Failure{
				Cause: verdict.BackendError, Reason: "it broke", Quote: "for the requester",
			}
		})
	for name, c := range map[string]struct {
		backend    *backend.Backend
		comparison *verdict.Comparison
		want       string
	}{
		"an allowed review": {allowing, nil, ""},
		"a denial":          {denier, nil, "no: denied: no"},
		"a warning": {
			fake.New("no", "mode: Warn", fake.Denying("no")), nil, "no: denied (not enforced): no",
		},
		"a failure that is ignored": {failing, nil, "down: failed (not enforced): error: it broke"},
		"a shadow that agrees":      {denier, comparison(verdict.Agreed, false), ""},
		"a shadow that fails": {
			failing, comparison(verdict.Unanswered, false), "down: failed (not enforced): error: it broke",
		},
		"a shadow that differs": {
			allowing, comparison(verdict.Differed, false), "yes: allowed;  differs from old at /data/a",
		},
		"one whose paths are secret": {
			allowing, comparison(verdict.Differed, true), "yes: allowed;  differs from old, which allowed it",
		},
	} {
		result := decide(t, configMap("shop", 1), c.backend)
		got := ""
		if capture := capturedShadow(result, c.comparison); capture != nil {
			got = strings.TrimSpace(strings.Join(Describe(capture)[1:], ";"))
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// cacheOnly knows every Namespace, and fails the test if it is given time for a read.
type cacheOnly struct {
	cluster.None
	t *testing.T
}

func (c cacheOnly) Namespace(ctx context.Context, _ string) (labels.Set, []byte, error) {
	if ctx.Err() == nil {
		c.t.Error("the recorder would wait for the apiserver")
	}
	return nil, []byte(`{"metadata":{"name":"cached"}}`), nil
}

func TestTheNamespaceIsThatOfTheReviewOrElseTheCachedOne(t *testing.T) {
	r := newRecorder(MinBytes)
	r.Cluster = cacheOnly{t: t}
	result := decide(t, configMap("shop", 1), denier)
	r.Record(result)
	result.Namespace = []byte(`{"metadata":{"name":"read"}}`)
	r.Record(result)
	captures, _, _ := r.Ring.Since(0)
	harness.WantText(t, captures[0].GetObject(), `"namespaceObject":{"metadata":{"name":"cached"}}`)
	harness.WantText(t, captures[1].GetObject(), `"namespaceObject":{"metadata":{"name":"read"}}`)
}

func TestAnOrdinaryReviewCostsNoAllocation(t *testing.T) {
	r := newRecorder(MinBytes)
	result := decide(t, configMap("shop", 1), fake.New("yes", "", fake.Patching("")))
	if allocations := testing.AllocsPerRun(100, func() { r.Record(result) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func memory() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC() // for what pools held
	runtime.ReadMemStats(&stats)
	return stats
}

func TestTheRingStaysWithinItsBytes(t *testing.T) {
	harness.Computes(t)
	const limit = 1 << 20
	large := strings.Repeat("a", 64<<10)
	for name, c := range map[string]struct {
		body    func(i int) []byte
		backend *backend.Backend
		count   int
	}{
		"tiny reviews, each in its own namespace": {func(i int) []byte {
			return configMap(fmt.Sprint(i), 1)
		}, denier, 4000},
		"sizes that the allocator rounds up": {func(int) []byte { return configMap("shop", 32<<10) }, denier, 100},
		"a large body with a small capture": {func(int) []byte {
			return creation("secrets", "shop", "a", `{"data":{"a":"`+large+`"}}`)
		}, denier, 100},
		"a large message": {func(int) []byte { return configMap("shop", 1) },
			fake.New("no", "", func(ctx context.Context, r *backendv1.Request) (backend.Reply, *verdict.Failure) {
				return fake.Denying("no"+strings.Repeat(" ", len(large)))(ctx, r)
			}), 100},
	} {
		before := memory().HeapAlloc
		r := newRecorder(limit)
		for i := range c.count {
			r.Record(decide(t, c.body(i), c.backend))
		}
		held := int64(memory().HeapAlloc - before)
		captures, _, _ := r.Ring.Since(0)
		if held > limit || len(captures) < 20 {
			t.Errorf("%s: %d captures hold %d bytes", name, len(captures), held)
		}
	}
}

func TestALargeReviewIsCountedAndNotCopied(t *testing.T) {
	r := newRecorder(MinBytes)
	r.Record(decide(t, configMap("shop", 1), denier))
	result := decide(t, configMap("shop", 4<<20), denier)
	before := memory().TotalAlloc
	r.Record(result)
	allocated := memory().TotalAlloc - before
	captures, latest, _ := r.Ring.Since(0)
	if allocated > MinBytes || len(captures) != 1 || latest != 2 {
		t.Errorf("allocated %d bytes, and kept %d of %d", allocated, len(captures), latest)
	}
}

func TestAFloodLeavesOtherNamespacesTheirCaptures(t *testing.T) {
	r := newRecorder(MinBytes)
	flood := func() {
		for range 100 {
			r.Record(decide(t, configMap("noisy", 8<<10), denier))
		}
	}
	flood()
	r.Record(decide(t, configMap("quiet", 8<<10), denier))
	flood()
	captures, latest, _ := r.Ring.Since(0)
	if captures[0].GetNamespace() != "quiet" || captures[len(captures)-1].GetSequence() != latest {
		t.Errorf("the oldest is of %s, and the newest is number %d of %d", captures[0].GetNamespace(),
			captures[len(captures)-1].GetSequence(), latest)
	}
}

func BenchmarkRecord(b *testing.B) {
	r := newRecorder(16 << 20)
	result := decide(b, harness.Captured(b, "deployment-update"), denier)
	for b.Loop() {
		r.Record(result)
	}
}

func TestAReaderBesideWritersSeesEachCaptureOnceAndInOrder(t *testing.T) {
	const writers = 4
	const each = 200
	r := newRecorder(MinBytes)
	var writing sync.WaitGroup
	defer writing.Wait()
	for i := range writers {
		result := decide(t, configMap(fmt.Sprint(i), 1<<10), denier)
		writing.Go(func() {
			for range each {
				r.Record(result)
			}
		})
	}
	for seen := uint64(0); ; {
		captures, latest, changed := r.Ring.Since(seen)
		for _, c := range captures {
			if c.GetSequence() <= seen {
				t.Fatalf("%d follows %d", c.GetSequence(), seen)
			}
			seen = c.GetSequence()
		}
		if latest == writers*each {
			return
		}
		<-changed
	}
}

func TestAShadowThatSkipsTheReviewCanDiffer(t *testing.T) {
	result := decide(t, configMap("shop", 1))
	result.Skipped = []dispatch.Skipped{{Backend: "next", Why: "why not"}}
	shadow := capturedShadow(result, &verdict.Comparison{
		Shadow: "next", Original: verdict.Original{Backend: "old", Denied: true}, Agreement: verdict.Differed,
	})
	harness.WantText(t, strings.Join(Describe(shadow), "\n"), "next: skipped (not enforced): why not",
		"differs from old")
}
