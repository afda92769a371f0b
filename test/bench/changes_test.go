//go:build linux

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

// largeCluster is two replicas of the chart, with many Backends on one cel process.
type largeCluster struct {
	*bench
	*release.Release
	backends, namespaces, crds int
	replicas                   []*release.Replica
	healthy                    *harness.Backend
	edits                      int
}

// changesInALargeCluster measures the path of a change. Its figures are times and sizes, since nothing native compares.
func (b *bench) changesInALargeCluster() {
	l := &largeCluster{
		bench: b, Release: b.install(auditPolicy), healthy: harness.StartBundled(b, "cel"),
		backends: b.size(500, 3), namespaces: b.size(5000, 2), crds: b.size(300, 1),
	}
	rest := 10 * b.round
	l.fill()
	leader, follower := l.StartPair(harness.GatewayOptions{Env: b.pauses()})
	l.replicas = []*release.Replica{leader, follower}

	crowded := harness.StartBundled(b, "cel")
	start := time.Now()
	for i := range l.backends {
		l.Apply(l.policy(crowded, fmt.Sprint("policy-", i), i))
	}
	applied := time.Since(start)
	l.awaitAll("InForce")
	b.figure("500 Backends, 5,000 namespaces, 300 CRDs and two replicas: time until all are Ready",
		fmt.Sprintf("%.1f s, of which applying took %.1f s", time.Since(start).Seconds(), applied.Seconds()))

	l.measureEdits("The same: time until an edit of params and rules is Ready", func() {})
	l.measureRest("at rest", rest)
	l.measureEdits("The same edit, just as the server of the 500 has died", func() {
		crowded.Restart(b)
		l.awaitAll("InForce")
		crowded.Kill()
		l.Await("policy-0", "BackendNotReady")
	})
	l.awaitAll("BackendNotReady")
	l.measureRest("at rest while that server is down", rest)
}

func (l *largeCluster) fill() {
	var creates errgroup.Group
	creates.SetLimit(8)
	create := func(path, body string) {
		creates.Go(func() error { return ensure(l.Release, path, body) })
	}
	for i := range l.namespaces {
		create("/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": "team-%d", "labels": {"team": "t%[1]d"}}}`, i))
	}
	for i := range l.crds {
		const version = `{"name": %q, "served": true, "storage": %t, "subresources": {"status": {}}, ` +
			`"schema": {"openAPIV3Schema": {"type": "object"}}}`
		create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
			fmt.Sprintf(`{"metadata": {"name": "things.g%d.example.com"},
"spec": {"group": "g%[1]d.example.com", "scope": "Namespaced", "names": {"plural": "things", "kind": "Thing"},
  "versions": [%s, %s]}}`,
				i, fmt.Sprintf(version, "v1", true), fmt.Sprintf(version, "v2", false)))
	}
	harness.Check(l, creates.Wait())
}

// policy returns a Backend with params of its own, on one of the CRDs.
func (l *largeCluster) policy(on *harness.Backend, name string, n int, resources ...string) string {
	return on.Manifest(name,
		fmt.Sprintf(`params: {validations: [{name: v, expression: "object.metadata.name != 'bad-%d'",
  matchRules: [{apiGroups: [g%d.example.com], apiVersions: ["*"], resources: [%s], operations: [CREATE]}]}]}`, n,
			n%l.crds, strings.Join(append(resources, "things"), ", ")))
}

// awaitAll waits for the policies' reason. A list costs the apiserver much, so it is made only once
// the first and the last agree.
func (l *largeCluster) awaitAll(reason string) {
	l.Await("policy-0", reason)
	l.Await(fmt.Sprint("policy-", l.backends-1), reason)
	harness.Eventually(l, func() error {
		list, err := l.Backends.List(context.Background(), metav1.ListOptions{})
		harness.Check(l, err)
		for i := range list.Items {
			if b := &list.Items[i]; b.GetName() != "edited" && release.ReadyOf(b).Reason != reason {
				time.Sleep(500 * time.Millisecond)
				return fmt.Errorf("%s is %+v", b.GetName(), release.ReadyOf(b))
			}
		}
		return nil
	})
}

// measureEdits gives each edit a rule that is new, so that it needs a trial, a write of the entries and a probe.
func (l *largeCluster) measureEdits(measure string, before func()) {
	var seconds []float64
	for range min(l.rounds, 5) {
		before()
		l.edits++
		start := time.Now()
		l.Apply(l.policy(l.healthy, "edited", l.edits, fmt.Sprintf("things/edit%d", l.edits)))
		l.Await("edited", "InForce")
		seconds = append(seconds, time.Since(start).Seconds())
	}
	l.figure(measure, fmt.Sprintf("%.2f s (%.2f to %.2f)", median(seconds), slices.Min(seconds), slices.Max(seconds)))
}

func (l *largeCluster) measureRest(when string, rest time.Duration) {
	used := func() []time.Duration {
		return []time.Duration{harness.CPU(l, l.replicas[0].PID()), harness.CPU(l, l.replicas[1].PID())}
	}
	logged := len(l.AuditLog(l.bench))
	before := used()
	time.Sleep(rest)
	after := used()
	var cores, resident []float64
	for i, replica := range l.replicas {
		cores = append(cores, (after[i]-before[i]).Seconds()/rest.Seconds())
		resident = append(resident, replica.Metric(l, "process_resident_memory_bytes")/(1<<20))
	}
	others := 0
	for line := range bytes.Lines(l.AuditLog(l.bench)[logged:]) {
		var event struct{ UserAgent, RequestURI string }
		if json.Unmarshal(line, &event) == nil && event.UserAgent == "admitgate" &&
			!strings.Contains(event.RequestURI, "/leases") {
			others++
		}
	}
	l.figure("Cores "+when+": leader, follower", fmt.Sprintf("%.3f, %.3f", cores[0], cores[1]))
	l.figure("The same: resident memory", fmt.Sprintf("%.0f MiB, %.0f MiB", resident[0], resident[1]))
	l.figure(fmt.Sprintf("The same: writes in %v, other than Leases and the probe", rest), fmt.Sprint(others))
}
