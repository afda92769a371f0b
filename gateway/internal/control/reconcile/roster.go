package reconcile

import (
	"cmp"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Roster is a fleet in which each Backend takes effect alone, as those of a
// cluster do: they belong to different teams. One goroutine drives it.
type Roster struct {
	fleet *Fleet
	seats map[string]*seat
}

// Standing is how one Backend stands.
type Standing struct {
	// Latest is the Backend as it was last written, and Invalid what is wrong with that.
	Latest  *apis.AdmissionBackend
	Invalid error
	// InForce is the version that serves, or nil.
	InForce *backend.Backend
	// Held says why Latest, or its newest description, is not in force.
	Held error
	// Asking is set while a backend's first answer is awaited.
	Asking bool
}

// Vet can keep a version of a backend from taking effect.
type Vet func(*backend.Backend) error

// seat is one Backend's place.
type seat struct {
	active, wanted *member                     // either may be nil
	description    *backendv1.DescribeResponse // the one in force
	told           *backendv1.DescribeResponse // the last one in the status
}

// NewRoster returns an empty roster, which calls news when a Step is due.
// News must be quick. Options.Publish is not used.
func NewRoster(options Options, news func()) *Roster {
	r := &Roster{fleet: New(options)}
	r.fleet.news = news
	return r
}

// Close ends every connection.
func (r *Roster) Close() {
	r.fleet.Close()
}

// Step takes all the Backends, with Latest and Invalid set, and fills in the rest.
func (r *Roster) Step(standings []Standing, vet Vet) {
	var before []*link
	for _, s := range r.seats {
		before = append(before, s.links()...)
	}
	seats, used := make(map[string]*seat, len(standings)), map[*link]bool{}
	for i := range standings {
		standing := &standings[i]
		key := standing.Latest.Name + "/" + string(standing.Latest.UID)
		s := cmp.Or(r.seats[key], &seat{})
		if s.active == nil {
			r.restore(s, standing.Latest)
			before = append(before, s.links()...)
		}
		r.advance(s, standing, vet)
		seats[key] = s
		for _, l := range s.links() {
			used[l] = true
		}
	}
	for _, l := range slices.DeleteFunc(before, func(l *link) bool { return used[l] }) {
		l.retire()
	}
	r.seats = seats
}

func (s *seat) links() (links []*link) {
	for _, m := range []*member{s.active, s.wanted} {
		if m != nil {
			links = append(links, m.link)
		}
	}
	return links
}

// restore seats the version that the status says is in force: before this
// replica started, or on a leader that reaches a backend which this one does not.
func (r *Roster) restore(s *seat, latest *apis.AdmissionBackend) {
	applied := latest.Status.Applied
	if applied == nil {
		return
	}
	c := &apis.AdmissionBackend{TypeMeta: latest.TypeMeta, ObjectMeta: latest.ObjectMeta, Spec: applied.Spec}
	c.Generation = applied.Generation
	if description := latest.Status.Description.Proto(); c.Validate() == nil && backend.New(c, description, nil).Known() {
		s.active, s.description = &member{config: c, link: r.fleet.linkFor(c, nil, s.wanted)}, description
	}
}

// hear takes up a new description from the status while this replica gets none
// itself, or it would let through what the leader has registered.
func (r *Roster) hear(s *seat) {
	latest := s.wanted.config
	told := latest.Status.Description.Proto()
	if applied := latest.Status.Applied; applied == nil || applied.Generation != latest.Generation || proto.Equal(told, s.told) {
		return
	}
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	if s.told = told; s.wanted.problem != nil {
		s.wanted.description = told
	}
}

func (r *Roster) advance(s *seat, standing *Standing, vet Vet) {
	if standing.Held = standing.Invalid; standing.Invalid != nil {
		s.wanted = nil
	} else {
		s.wanted = &member{config: standing.Latest, link: r.fleet.linkFor(standing.Latest, s.active, s.wanted)}
		r.hear(s)
		standing.Held = r.promote(s, s.wanted, vet)
	}
	standing.Asking = errors.Is(standing.Held, errNotAsked)
	if s.active == nil {
		return
	}
	if standing.Held != nil {
		_ = r.promote(s, s.active, vet) // the old version may still describe itself anew
	}
	active := r.snapshot(s.active)
	standing.InForce, standing.Asking = active.describedAs(s.description), standing.Asking || !active.asked()
}

// promote puts a member in force, with its newest description, or says why not.
func (r *Roster) promote(s *seat, m *member, vet Vet) error {
	now := r.snapshot(m)
	if !now.described && now.description == nil {
		now.description = s.description // a backend that is down does not vanish from the rules
	}
	candidate, moved := now.backend(), s.active == nil || s.active.link != m.link
	switch {
	case !now.asked(), moved && errors.Is(now.problem, backend.ErrRefused):
		return now.problem
	case !candidate.Known():
		return errors.Join(now.problem, errUnknownRules)
	case moved || s.active.config.Generation != m.config.Generation || !proto.Equal(now.description, s.description):
		if err := vet(candidate); err != nil {
			return err
		}
	}
	s.active, s.description = m, now.description
	return nil
}

var errUnknownRules = errors.New("its roles and rules are not known yet")

// snapshot returns a copy that can be read without the lock.
func (r *Roster) snapshot(m *member) *member {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	return &member{config: m.config, link: new(*m.link)}
}
