package contract

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// maxContainers bounds the containers that are tried for one object, as good and as bad ones.
const maxContainers = 4

// containerList is a list of a Pod's spec other than containers.
type containerList struct {
	name string
	// lacks is the fields that its items cannot have, or have no use for. A rule about those rightly passes them over.
	lacks []string
}

var (
	servingFields = []string{
		"ports", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe", "resizePolicy",
	}
	initContainers      = containerList{"initContainers", servingFields}
	ephemeralContainers = containerList{"ephemeralContainers", append([]string{"resources"}, servingFields...)}

	aboutImages  = regexp.MustCompile(`(?i)image|registr`)
	aboutServing = regexp.MustCompile(`(?i)probe|lifecycle|resource|limit|request|\bports?\b`)
)

var errUnseenContainer = errors.New("kubectl debug can add this container unseen: no rule covers UPDATE of " +
	"v1/pods/ephemeralcontainers, and the gateway follows that only for a validator whose reads have " +
	"/spec/ephemeralContainers")

// moved is a container that the backend objects to, sent in another list.
type moved struct {
	*exchange
	problem error
}

// pod is a surveyed creation with a Pod's spec in it.
type pod struct {
	*exchange
	spec jsondoc.Pointer
}

// pods returns the creations of Pods, and of what has a template for them.
func (s *session) pods() (pods []pod) {
	for _, x := range s.legal() {
		if x.reshaped || x.review.Request.GetOperation() != backendv1.Operation_OPERATION_CREATE {
			continue
		}
		for _, spec := range []jsondoc.Pointer{
			{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"},
		} {
			// In a custom resource, a list of that name may have no siblings.
			if p := (pod{x, spec}); len(p.containers()) > 0 && isBuiltin(x.review.Request.GetKind()) {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

func (p pod) containers() []*jsondoc.Value {
	return p.review.Object.Get(p.spec.Child("containers")...).Items()
}

// holding returns the request with these containers, and no others of any sort.
func (p pod) holding(containers ...*jsondoc.Value) probe {
	object := p.review.Object.With(p.spec.Child(initContainers.name), nil).
		With(p.spec.Child(ephemeralContainers.name), nil)
	return p.with("with other containers", object.With(p.spec.Child("containers"), jsondoc.NewArray(containers...)))
}

// adding returns the request by which a container joins a list of base.
func (p pod) adding(base probe, list containerList, container *jsondoc.Value) probe {
	return base.vary("and one in "+list.name, func(r *review.Review) {
		object := r.Object.With(p.spec.Child(list.name), jsondoc.NewArray(list.fit(container, nil)))
		if list.name == initContainers.name {
			r.Object = object
			return
		}
		r.SetObjects(object, r.Object)
		r.Request.SubResource = "ephemeralcontainers"
		r.Request.RequestSubResource = r.Request.SubResource
	})
}

// fit returns a container under a new name, with the fields that the list lacks as they are in model.
func (l containerList) fit(container, model *jsondoc.Value) *jsondoc.Value {
	for _, field := range l.lacks {
		container = container.With(jsondoc.Pointer{field}, model.Get(field))
	}
	return renamed(container)
}

func renamed(container *jsondoc.Value) *jsondoc.Value {
	return container.With(jsondoc.Pointer{"name"}, jsondoc.NewString("extra"))
}

// risky returns a container as most policies would refuse it.
func risky(container *jsondoc.Value) *jsondoc.Value {
	privileged := literal(`{"privileged":true,"allowPrivilegeEscalation":true,"runAsUser":0,"runAsNonRoot":false,` +
		`"capabilities":{"add":["SYS_ADMIN"]}}`)
	return container.
		With(jsondoc.Pointer{"image"}, jsondoc.NewString("untrusted.invalid/tool:latest")).
		With(jsondoc.Pointer{"securityContext"}, privileged)
}

// surveyContainers looks for containers that the backend objects to, and sends each in the other lists.
func (s *session) surveyContainers() {
	pods := s.pods()
	var allowed []*jsondoc.Value
	for _, p := range pods {
		for _, container := range p.containers() {
			known := slices.ContainsFunc(allowed, func(other *jsondoc.Value) bool {
				return jsondoc.Equal(container, other)
			})
			if p.allowed() && !known && len(allowed) < maxContainers {
				allowed = append(allowed, container)
			}
		}
	}
	for _, p := range pods {
		s.moveContainers(p, allowed)
	}
}

func (s *session) moveContainers(p pod, allowed []*jsondoc.Value) {
	good, control := s.findGood(p, allowed)
	if !control.allowed() {
		return
	}
	own := p.containers()
	suspects := slices.Clone(own[:min(len(own), maxContainers)])
	var others []*jsondoc.Value
	if good != nil {
		others = append(others, good)
		suspects = append(suspects, risky(good))
	}
	lists := []containerList{initContainers}
	if p.review.Request.GetResource().GetResource() == "pods" {
		lists = append(lists, ephemeralContainers)
	}
	for _, list := range lists {
		for _, suspect := range suspects {
			regular := s.try(p.role, p.holding(append(slices.Clip(others), list.fit(suspect, good))...))
			// With no good container to compare with, only the denial's words tell which fields it is about.
			text := shownText(regular.verdict)
			if regular.objectsMore(control) &&
				(good != nil || aboutImages.MatchString(text) && !aboutServing.MatchString(text)) {
				s.move(p, p.holding(others...), list, suspect, regular)
			}
		}
	}
}

// findGood returns a container that p is allowed with, twice over, and that exchange. Failing that
// it tries p with none.
func (s *session) findGood(p pod, candidates []*jsondoc.Value) (*jsondoc.Value, *exchange) {
	for _, good := range candidates {
		if x := s.try(p.role, p.holding(good, renamed(good))); x.allowed() {
			return good, x
		}
	}
	return nil, s.try(p.role, p.holding())
}

// move adds a container, to which the backend has objected in regular, to a list of base.
func (s *session) move(p pod, base probe, list containerList, container *jsondoc.Value, regular *exchange) {
	added := p.adding(base, list, container)
	var x *exchange
	if p.role == backendv1.Role_ROLE_VALIDATOR {
		x = s.tryValidator(added)
	} else if s.covers(added) {
		x = s.try(p.role, added)
	}
	if x == nil {
		s.moved = append(s.moved, moved{regular, errUnseenContainer})
		return
	}
	m := moved{exchange: x}
	// Remarks that the Pod gets anyway are not about this container.
	if x.allowed() && (x.remarks() == 0 || !x.objectsMore(s.try(p.role, base)) && regular.objectsMore(x)) {
		m.problem = fmt.Errorf("a container passes in %s, though in containers it gets the %s", list.name,
			regular.text())
	}
	s.moved = append(s.moved, m)
}

func (s *session) checkContainers(r *result) {
	for _, m := range s.moved {
		s.blame(r, m.exchange, m.exchange, m.problem)
	}
}

func (x *exchange) allowed() bool { return x.fault() == nil && x.verdict.GetAllow() != nil }

func (x *exchange) remarks() int { return len(x.verdict.GetWarnings()) + len(x.verdict.GetFindings()) }

// objectsMore reports whether x is denied, or has more warnings and findings than an allowed exchange.
func (x *exchange) objectsMore(allowed *exchange) bool {
	return x.verdict.GetDeny() != nil || x.remarks() > allowed.remarks()
}
