package registration

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	"github.com/admitgate/admitgate/internal/rules"
)

// podMutatingTime returns the time that the mutators can take for the Pod of a template.
func podMutatingTime(backends []*backend.Backend) (total time.Duration) {
	for _, b := range backends {
		if b.Mode == apis.Enforce && b.CoversPods(mutating.role) {
			total += routing.TimeOnAllRoutes(b)
		}
	}
	return total
}

// templateJudges returns the backends that judge Pod templates, each with the time of a Pod's
// mutators added to its own. The shared ones come as validators of workloads.
func templateJudges(backends []*backend.Backend) (shared, dedicated []*backend.Backend) {
	mutatingTime := podMutatingTime(backends)
	for _, b := range backends {
		judge := b.ForTemplates()
		if judge == nil {
			continue
		}
		judge.Timeout += mutatingTime
		if b.Dedicated {
			dedicated = append(dedicated, judge)
		} else {
			judge.Rules = workload.Rules()
			shared = append(shared, judge)
		}
	}
	return shared, dedicated
}

// templateEntry has no objectSelector, since the backend's is for the Pod.
// It leaves out what the backend's own entry is sure to bring to the same route.
func (o *Options) templateEntry(judge *backend.Backend, served families) entry {
	e := o.dedicatedEntry(validating, judge, judge.Name()+".templates", workload.Rules(), served)
	e.ObjectSelector = &metav1.LabelSelector{}
	if judge.ObjectSelector == nil && rules.Overlap(judge.Rules, workload.Rules()) {
		e.MatchConditions = append(e.MatchConditions, exceptCoveredBy(judge.Rules, served)...)
	}
	return e
}
