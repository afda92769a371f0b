package leader

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
)

var seeds = flag.Int("seeds", 20, "the number of random histories")

// promises are the kinds of promise that a status makes. Each must come up in the histories.
var promises = []string{"backend", "template", "take-back", "shadow", "binding", "binding during an edit", "exception"}

func TestReadyIsAPromiseInRandomHistories(t *testing.T) {
	harness.Computes(t)
	checked := map[string]int{}
	for seed := range uint64(*seeds) {
		// A call for a route that a replica lacks waits for it, which takes no real time in a bubble.
		synctest.Test(t, func(t *testing.T) {
			if err := runHistory(newModel(seed), checked); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		})
	}
	for _, promise := range promises {
		if checked[promise] == 0 {
			t.Errorf("no history has a promise of the kind %q", promise)
		}
	}
	t.Log(checked)
}

// runHistory alternates between disturbed times and calm ones, and checks every promise after each step. In a calm
// time everything must become Ready, since a leader that promised nothing would keep every promise.
func runHistory(m *model, checked map[string]int) error {
	const rounds, disturbedSteps, calmSteps = 3, 600, 5000
	for range rounds {
		for range disturbedSteps {
			m.step(true)
			if err := m.checkPromises(checked); err != nil {
				return err
			}
		}
		m.heal()
		for step := 0; len(m.unready()) > 0; step++ {
			if step == calmSteps {
				return fmt.Errorf("all is calm, and these are not Ready: %q", m.unready())
			}
			m.step(false)
			if err := m.checkPromises(checked); err != nil {
				return err
			}
		}
	}
	return nil
}

func isReady(object summarized) bool {
	ready := readyOf(object.StatusSummary())
	return isTrue(ready) && ready.ObservedGeneration == object.GetGeneration()
}

func isInForce(e *source.Exception) bool {
	inForce := meta.FindStatusCondition(e.Status.Conditions, apis.InForce)
	return isTrue(inForce) && inForce.ObservedGeneration == e.Generation
}

// unready names the objects that have every reason to be Ready or InForce, and are not.
func (m *model) unready() (names []string) {
	isValid := func(b *source.Backend) bool { return b != nil && !paramsOf(b.Spec.Params).areRefused() }
	for _, b := range byName(m.backends) {
		if isValid(b) && !isReady(b) && (!b.Spec.IsShadow() || isValid(m.backends[b.Spec.ShadowOf])) {
			names = append(names, b.Name)
		}
	}
	for _, b := range byName(m.bindings) {
		if !paramsOf(b.Spec.Params).areRefused() && m.backends[offerName] != nil && !isReady(b) {
			names = append(names, b.Key())
		}
	}
	for _, e := range byName(m.exceptions) {
		if m.backends[e.Spec.BackendName] != nil && !isInForce(e) {
			names = append(names, "the exception for "+e.Name)
		}
	}
	return names
}

// checker holds one replica to the statuses. It counts the promises that it checks.
type checker struct {
	*model
	*decider
	checked map[string]int
}

var writes = []resource{thingsV1, thingsV2, others, extras, pods}

func (m *model) checkPromises(checked map[string]int) error {
	for i, r := range m.replicas {
		if err := m.checkReplica(r, checked); err != nil {
			return fmt.Errorf("revision %d, replica %d: %w", m.revision, i, err)
		}
	}
	return nil
}

func (m *model) checkReplica(r *modelReplica, checked map[string]int) error {
	if r.serving == nil {
		return nil
	}
	c := checker{m, m.deciderOf(r), checked}
	if c.checkedAt == m.revision {
		return nil
	}
	c.checkedAt = m.revision
	var errs []error
	for _, b := range byName(m.backends) {
		if isReady(b) {
			errs = append(errs, c.checkBackend(b))
		}
	}
	for _, b := range byName(m.bindings) {
		if isReady(b) {
			errs = append(errs, c.checkBinding(b))
		}
	}
	for _, e := range byName(m.exceptions) {
		if isInForce(e) {
			errs = append(errs, c.checkException(e))
		}
	}
	return errors.Join(errs...)
}

func (c checker) checkBackend(b *source.Backend) error {
	state := c.snapshot.State(b.Name)
	if state == nil || state.Serving == nil || state.Desired.UID != b.UID ||
		state.Serving.Revision.Generation != b.Generation {
		return fmt.Errorf("generation %d of %s is Ready, and not served", b.Generation, b.Name)
	}
	if b.Spec.IsShadow() {
		return c.checkShadow(b)
	}
	if b.Spec.IsOffer() {
		return nil // what it promises shows in its bindings
	}
	var errs []error
	for _, written := range writes {
		if !covers(b.Status.Description.Rules, written) {
			continue
		}
		errs = append(errs, c.checkCalled("backend", b.Name, written))
		if written == pods && b.Spec.PodTemplates == "Enforce" {
			errs = append(errs, c.checkCalled("template", b.Name, deployments))
		}
		if written != pods && b.Spec.Mutation.TakeBack && b.Spec.Mode == apis.Enforce {
			errs = append(errs, c.checkTakeBack(b, written))
		}
	}
	return errors.Join(errs...)
}

func (c checker) checkCalled(promise, name string, written resource) error {
	c.checked[promise]++
	if a := c.create(written); !a.refusedEarly && len(a.outcomesOf(name)) == 0 {
		return fmt.Errorf("%s is Ready, and %v is decided without it", name, written)
	}
	return nil
}

// checkShadow checks that a shadow has no part in any decision.
func (c checker) checkShadow(b *source.Backend) error {
	c.checked["shadow"]++
	for _, written := range writes {
		if covers(b.Status.Description.Rules, written) && len(c.create(written).outcomesOf(b.Name)) > 0 {
			return fmt.Errorf("the shadow has a part in the decision of %v", written)
		}
	}
	return nil
}

// checkTakeBack updates an object that an earlier generation of a mutator has labelled. It must get the new value.
func (c checker) checkTakeBack(b *source.Backend, written resource) error {
	a := c.update(written, b.Name)
	if a.refusedEarly {
		return nil
	}
	c.checked["take-back"]++
	if got := a.object.Get("metadata", "labels", b.Name).Text(); got != paramsOf(b.Spec.Params).Value {
		return fmt.Errorf("generation %d of %s is Ready, and an update of %v keeps the value %q",
			b.Generation, b.Name, written, got)
	}
	return nil
}

// checkBinding checks the writes that both a binding and its offer cover. While the offer is not Ready, those are the
// ones that all its generations cover. The leader does not hold back the offer's removal or a milder mode, so the
// binding's Ready can outlast those for a moment.
func (c checker) checkBinding(b *source.Binding) error {
	offer := c.backends[offerName]
	var promise string
	var offered []resource
	switch {
	case offer != nil && isReady(offer):
		promise = "binding"
		offered = slices.DeleteFunc(slices.Clone(writes), func(r resource) bool {
			return !slices.ContainsFunc(offer.Spec.Rules, r.isNamedBy)
		})
	case offer != nil && c.promisedUnder[b.UID] == offer.UID && !c.everMild.Has(offer.UID):
		promise = "binding during an edit"
		offered = []resource{others}
	default:
		return nil
	}
	if !slices.ContainsFunc(c.snapshot.Bindings, func(served *backend.Backend) bool {
		return served.Name() == b.Key() && served.Revision.Generation == b.Generation
	}) {
		return fmt.Errorf("generation %d of %s is Ready, and not served", b.Generation, b.Key())
	}
	var errs []error
	for _, written := range offered {
		if slices.ContainsFunc(b.Status.Description.Rules, written.isNamedBy) {
			errs = append(errs, c.checkCalled(promise, b.Key(), written))
		}
	}
	return errors.Join(errs...)
}

// checkException checks that no denial stands which an exception covers. One for the offer covers its bindings.
func (c checker) checkException(e *source.Exception) error {
	if e.Spec.Namespaces[0] != teamNamespace {
		return nil
	}
	for _, written := range append(writes, deployments) {
		for _, o := range c.create(written).outcomes {
			if o.Backend != e.Spec.BackendName && o.Offer != e.Spec.BackendName {
				continue
			}
			c.checked["exception"]++
			if o.Result() == verdict.Denied {
				return fmt.Errorf("the exception is InForce, and %s denies %v", o.Backend, written)
			}
		}
	}
	return nil
}
