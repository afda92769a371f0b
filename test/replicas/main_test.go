// Package replicas holds Ready to its promise, with two replicas of the installed chart on a real kube-apiserver.
package replicas

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	"github.com/admitgate/admitgate/test/internal/release"
)

var shared release.Shared

func TestMain(m *testing.M) {
	os.Exit(shared.Run(m))
}

// rig is a cluster with the chart, and a scripted backend.
type rig struct {
	*release.Release
	t       *testing.T
	backend *harness.Backend
}

// sharedRig gives a test its turn on the shared release.
func sharedRig(t *testing.T) *rig {
	t.Helper()
	return &rig{Release: shared.Get(t), t: t, backend: harness.StartScripted(t)}
}

// newRig gives a test a cluster of its own, in which it may change the release or restart the apiserver.
func newRig(t *testing.T, chart string) *rig {
	t.Helper()
	return &rig{
		Release: release.Install(t, cluster.Start(t), "admitgate", chart), t: t, backend: harness.StartScripted(t),
	}
}

const configMaps = `rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]`

// denying returns a Backend that denies ConfigMaps with the label of its name, with a message.
func (r *rig) denying(name, message string, fields ...string) string {
	return r.backend.Manifest(name,
		append(fields, "timeout: 20s", fmt.Sprintf("objectSelector: {matchLabels: {%s: x}}", name),
			fmt.Sprintf("params: {deny: {message: %s}, %s}", message, configMaps))...)
}

// write tries a ConfigMap that the Backend of that name selects. Any goroutine may call it.
func (r *rig) write(backend string) error {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{backend: "x"}}}
	_, err := r.Client.CoreV1().ConfigMaps("default").Create(context.Background(), object,
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// denies returns an error unless a write is denied with the message.
func (r *rig) denies(backend, message string) error {
	return harness.Lacks(fmt.Sprint(r.write(backend)), backend+": "+message)
}

// repeat makes the checks in turn, with a pause that keeps them from taking a whole core while their test waits.
func repeat(t *testing.T, checks ...func() error) *harness.Repeater {
	const ofRound, least = 25 * time.Millisecond, 10 * time.Millisecond
	return harness.Repeat(t, max(ofRound/time.Duration(len(checks)), least), checks...)
}

// holdToPromise fails if a write is not denied as the Backend's generation says, between two readings of Ready.
// Generation N must have the message gN.
func (r *rig) holdToPromise(names ...string) *harness.Repeater {
	var checks []func() error
	for _, name := range names {
		checks = append(checks, func() error {
			before, _ := r.Ready(name)
			err := r.denies(name, fmt.Sprint("g", before.ObservedGeneration))
			after, _ := r.Ready(name)
			if err != nil && before.Status == metav1.ConditionTrue && before == after {
				return fmt.Errorf("%s is Ready, and bypassed: %w", name, err)
			}
			return nil
		})
	}
	return repeat(r.t, checks...)
}
