package events_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/events"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// rig is a running recorder, and the apiserver that it writes to.
type rig struct {
	corev1client.EventInterface
	t        *testing.T
	recorder *events.Recorder
	stop     func()
	// tainted is what the redactor says of each review.
	tainted bool

	mu     sync.Mutex
	writes int
	stored map[string]*corev1.Event
}

// start runs a recorder. If answer is not nil, it decides how each write ends.
func start(t *testing.T, answer func(context.Context, *corev1.Event) error) *rig {
	r := &rig{t: t, stored: map[string]*corev1.Event{}}
	r.recorder = events.New(events.Options{
		Client: apiserver{r, answer}, Namespace: "gateway", Registry: prometheus.NewRegistry(),
		Log: slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.recorder.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(r.stop)
	return r
}

type apiserver struct {
	*rig
	answer func(context.Context, *corev1.Event) error
}

func (a apiserver) Events(string) corev1client.EventInterface { return a }

func (a apiserver) Update(ctx context.Context, event *corev1.Event, _ metav1.UpdateOptions) (*corev1.Event, error) {
	var err error
	if a.answer != nil {
		err = a.answer(ctx, event)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.writes++
	if err == nil {
		a.stored[event.Name] = event
	}
	return event, err
}

// settled returns the stored Events, once the recorder has done all that it can do at this moment.
func (r *rig) settled() (stored []*corev1.Event, writes int) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, event := range r.stored {
		stored = append(stored, event)
	}
	return stored, r.writes
}

func (r *rig) text() string {
	stored, _ := r.settled()
	text, err := json.Marshal(stored)
	harness.Check(r.t, err)
	return string(text)
}

// parse returns the review of a request with these JSON fields.
func parse(t *testing.T, fields string) *review.Review {
	r, err := review.Parse([]byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",` +
		`"request":{"uid":"u",` + fields + `}}`))
	harness.Check(t, err)
	return r
}

func (r *rig) decide(fields string, outcomes ...verdict.Outcome) {
	filter := redact.Filter{Tainted: r.tainted}
	r.recorder.Record(&dispatch.Result{
		Route: routing.Route{Role: routing.Validate}, Review: parse(r.t, fields),
		Decision: verdict.Decide(routing.Validate, outcomes),
	}, filter.Outcomes(outcomes), r.tainted)
}

func creation(resource, namespace, user, metadata string) string {
	return fmt.Sprintf(`"operation":"CREATE","resource":{"version":"v1","resource":%q},"namespace":%q,`+
		`"userInfo":{"username":%q},"object":{"metadata":{%s}}`, resource, namespace, user, metadata)
}

func pod(namespace, user string, number int) string {
	return creation("pods", namespace, user, fmt.Sprintf(`"name":"p%d"`, number))
}

func denial(message string) verdict.Outcome {
	return verdict.Outcome{
		Policy: verdict.Policy{Backend: "judge", Mode: apis.Enforce, FailsClosed: true, Help: "ask #ops"},
		Verdict: &backendv1.Verdict{
			Result:   &backendv1.Verdict_Deny{Deny: &backendv1.Deny{Message: message}},
			Findings: []*backendv1.Finding{{Rule: "rule"}}, FindingsComplete: true,
		},
	}
}

func failure(mode apis.Mode, failsClosed bool) verdict.Outcome {
	return verdict.Outcome{
		Policy:  verdict.Policy{Backend: "down", Mode: mode, FailsClosed: failsClosed},
		Failure: &verdict.Failure{Cause: verdict.Timeout, Reason: "no answer", Quote: "MARKER"},
	}
}

// storm calls refuse 10,000 times in a minute.
func storm(refuse func(i int)) {
	for i := range 10_000 {
		refuse(i)
		time.Sleep(time.Minute / 10_000)
	}
}

func TestTheRepeatsOfAControllerAreCountedInOneEventOnTheOwner(t *testing.T) {
	harness.Computes(t)
	synctest.Test(t, func(t *testing.T) {
		r := start(t, nil)
		storm(func(i int) {
			r.decide(creation("pods", "shop", "controller", fmt.Sprintf(`"name":"web-%d","generateName":"web-",`+
				`"namespace":"other","ownerReferences":[{"kind":"ReplicaSet","name":"web","uid":"1",`+
				`"namespace":"other","controller":true}]`, i)), denial(fmt.Sprint("not\x1b[2J web-", i)))
		})
		r.stop()
		stored, writes := r.settled()
		if len(stored) != 1 || writes > 14 {
			t.Fatalf("%d Events in %d writes", len(stored), writes)
		}
		event := stored[0]
		owner := corev1.ObjectReference{Kind: "ReplicaSet", Namespace: "shop", Name: "web", UID: "1"}
		const message = "judge denied CREATE pod/web-* by controller (rule): not [2J web-9999 (help: ask #ops)"
		if event.Namespace != "shop" || event.InvolvedObject != owner || event.Count != 10_000 ||
			event.Message != message || len(event.Annotations["admitgate.io/record"]) > 4096 {
			t.Errorf("got %v", event)
		}
	})
}

func TestAStormIsBoundedAndHidesNobodyElse(t *testing.T) {
	harness.Computes(t)
	for name, noise := range map[string]func(r *rig, i int){
		"another user": func(r *rig, i int) { r.decide(pod("shop", "noisy", i), denial("no")) },
		"many users":   func(r *rig, i int) { r.decide(pod("noisy", fmt.Sprint(i), i), denial("no")) },
		"another owner": func(r *rig, i int) {
			r.decide(creation("pods", "shop", "quiet",
				fmt.Sprintf(`"name":"n%d","ownerReferences":[{"name":"noisy","controller":true}]`, i)), denial("no"))
		},
		"a global outage": func(r *rig, i int) { r.decide(pod(fmt.Sprint(i), "u", i), failure(apis.Enforce, true)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, nil)
			storm(func(i int) {
				noise(r, i)
				if i == 5000 {
					r.decide(pod("shop", "quiet", 0), denial("the victim's"))
				}
				if i == 5500 && !strings.Contains(r.text(), "the victim's") {
					t.Errorf("%s: the Event is still missing after 3 s", name)
				}
			})
			if _, writes := r.settled(); writes > 350 {
				t.Errorf("%s: %d writes in a minute", name, writes)
			}
		})
	}
}

func TestAnAPIServerThatHangsDelaysNoReviewAndNoShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, func(ctx context.Context, _ *corev1.Event) error {
			<-ctx.Done()
			return ctx.Err()
		})
		began := time.Now()
		for i := range 3000 {
			r.decide(pod("shop", "u", i), denial("no"))
		}
		synctest.Wait()
		if waited := time.Since(began); waited != 0 {
			t.Errorf("the reviews waited %v", waited)
		}
		r.stop()
		if waited := time.Since(began); waited != 3*time.Second {
			t.Errorf("the shutdown took %v", waited)
		}
	})
}

func TestWhatIsQueuedIsWrittenAtShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, nil)
		for i := range 200 {
			r.decide(pod("shop", "u", i), denial("no"))
		}
		r.stop()
		if stored, _ := r.settled(); len(stored) != 200 {
			t.Errorf("%d Events", len(stored))
		}
	})
}

func TestOnlyAFailureThatMayPassIsRetried(t *testing.T) {
	for err, want := range map[error]int{
		errors.New("connection refused"):                               3,
		apierrors.NewTooManyRequests("busy", 1):                        3,
		apierrors.NewForbidden(corev1.Resource("events"), "", nil):     1,
		apierrors.NewNotFound(corev1.Resource("namespaces"), "absent"): 2, // The gateway's namespace is tried too.
	} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, func(context.Context, *corev1.Event) error { return err })
			r.decide(pod("shop", "u", 0), denial("no"))
			time.Sleep(time.Hour)
			if _, writes := r.settled(); writes != want {
				t.Errorf("%v: %d writes, want %d", err, writes, want)
			}
		})
	}
}

func TestWhichReviewsLeaveAnEvent(t *testing.T) {
	type outcomes = []verdict.Outcome
	warned, waived, open := denial("no"), denial("no"), failure(apis.Enforce, false)
	warned.Mode = apis.Warn
	waived.AllWaived = true
	usual := pod("shop", "u", 0)
	for name, c := range map[string]struct {
		request  string
		outcomes outcomes
		want     string
	}{
		"a denial":               {usual, outcomes{denial("no")}, "shop AdmissionDenied"},
		"a failure":              {usual, outcomes{failure(apis.Enforce, true)}, "shop AdmissionFailedClosed"},
		"an ignored failure":     {usual, outcomes{open}, "shop AdmissionFailedOpen"},
		"one beside a denial":    {usual, outcomes{open, denial("no")}, "shop AdmissionDenied"},
		"a cluster-scoped one":   {creation("nodes", "", "u", ""), outcomes{open}, "gateway AdmissionFailedOpen"},
		"a Namespace":            {creation("namespaces", "a", "u", ""), outcomes{open}, "gateway AdmissionFailedOpen"},
		"a made-up namespace":    {pod("../shop", "u", 0), outcomes{open}, "gateway AdmissionFailedOpen"},
		"Warn mode and a waiver": {usual, outcomes{warned, failure(apis.Warn, false), waived}, ""},
		"a dry run":              {usual + `,"dryRun":true`, outcomes{denial("no")}, ""},
		"an Event":               {creation("events", "shop", "u", ""), outcomes{denial("no")}, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, nil)
			r.decide(c.request, c.outcomes...)
			var got string
			stored, _ := r.settled()
			for _, event := range stored {
				got += event.Namespace + " " + event.Reason
			}
			if got != c.want {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		})
	}
}

func TestAnEventWithholdsWhatItsReadersMayNotSee(t *testing.T) {
	sawValues, looksUp, illegal := denial("MARKER"), denial("MARKER"), failure(apis.Enforce, true)
	sawValues.SawSecrets = true
	sawValues.Verdict.Findings[0].Rule = "MARKER"
	looksUp.ReadsCluster = true
	illegal.Failure = &verdict.Failure{Cause: verdict.IllegalReply, Reason: "it patches /data/MARKER"}
	secret := creation("secrets", "shop", "u", `"generateName":"db-","labels":{"a":"MARKER"}`)
	copied := creation("secrets", "shop", "u",
		`"name":"MARKER","ownerReferences":[{"name":"MARKER","controller":true}]`)
	exec := strings.Replace(pod("shop", "u", 0), "CREATE", "CONNECT", 1)
	for name, c := range map[string]struct {
		request string
		outcome verdict.Outcome
		tainted bool
	}{
		"a Secret's metadata": {secret, denial("MARKER"), false},
		"a Secret's values":   {secret, sawValues, false},
		"a Secret's keys":     {secret, illegal, false},
		"a copied value":      {copied, denial("MARKER"), true},
		"a look-up":           {pod("shop", "u", 0), looksUp, false},
		"a command":           {exec, denial("MARKER"), false},
		"a backend's error":   {pod("shop", "u", 0), failure(apis.Enforce, true), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, nil)
			r.tainted = c.tainted
			r.decide(c.request, c.outcome)
			if text := r.text(); strings.Contains(text, "MARKER") || !strings.Contains(text, c.outcome.Backend) {
				t.Errorf("%s: got %s", name, text)
			}
		})
	}
}

type failingDecider struct{}

func (failingDecider) Decide(context.Context, routing.Route, *review.Review, time.Duration) (*dispatch.Result, error) {
	return nil, errors.New("the backends were asked")
}

func TestOnlyTheGatewaysOwnEventsSkipTheBackends(t *testing.T) {
	decider := events.AdmitOwn(failingDecider{}, func(user string) bool { return user == "gateway" })
	for write, skips := range map[[4]string]bool{
		{"gateway", "", "events", "admitgate"}:              true,
		{"tenant", "", "events", "admitgate"}:               false,
		{"gateway", "", "events", "kubelet"}:                false,
		{"gateway", "", "pods", "admitgate"}:                false,
		{"gateway", "example.com", "events", "admitgate"}:   false,
		{"gateway", "events.k8s.io", "events", "admitgate"}: true,
	} {
		source := "source"
		if write[1] == "events.k8s.io" { // The apiserver converts the Event for a rule that names this group.
			source = "deprecatedSource"
		}
		r := parse(t, fmt.Sprintf(`"operation":"CREATE","userInfo":{"username":%q},`+
			`"resource":{"group":%q,"version":"v1","resource":%q},"object":{%q:{"component":%q}}`,
			write[0], write[1], write[2], source, write[3]))
		if _, err := decider.Decide(t.Context(), routing.Route{}, r, time.Second); (err == nil) != skips {
			t.Errorf("%q: %v", write, err)
		}
	}
}
