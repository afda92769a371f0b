package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/timing"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// A server that is down shows within checkTimeout. One that is up may need longer for a
	// description, because it compiles the params.
	checkTimeout    = 3 * time.Second
	describeTimeout = 10 * time.Second
	// describeAtOnce keeps hundreds of descriptions from timing out in one server's queue.
	describeAtOnce = 8
	// describeEvery is how often a link is described again. A connection to a sidecar, or to several
	// replicas, outlives the server's rollouts, so a reconnect alone would not reveal a new description.
	describeEvery = 5 * time.Second
	retryEvery    = 500 * time.Millisecond
	// The servers of bindings are many, and are asked less often.
	describeBindingsEvery = 30 * time.Second
	retryBindingsEvery    = 2 * time.Second
	// retrySpacing keeps a server that fails every description from getting more than 100 a second.
	retrySpacing = 10 * time.Millisecond
	// closeAfter outlasts any review that began before a connection was dropped.
	closeAfter = apis.MaxTimeout + 5*time.Second
)

// Dial returns the connection to an endpoint without waiting for the backend.
type Dial func(*apis.Endpoint) (backend.Connection, error)

// connections has one connection for each endpoint, and keeps the descriptions of its links fresh.
type connections struct {
	dial    Dial
	log     *slog.Logger
	loop    kube.Loop
	running sync.WaitGroup
	turns   turns

	mu         sync.Mutex
	byEndpoint map[string]*connection
}

type connection struct {
	backend.Connection        // nil if dialErr is not
	dialErr                   error
	drop                      context.CancelFunc
	added                     chan struct{}
	describeEvery, retryEvery time.Duration
	changed                   func()
	// A link's first description does not queue behind the others' later ones.
	firstSlots, laterSlots chan struct{}
	// timeouts counts the descriptions that have run out of time.
	timeouts atomic.Int64
	links    map[LinkID]*link
}

type link struct {
	Observation
	client backend.Client
	names  []string
	// team is the namespace in whose turn it is described, if its server is one that teams share.
	team string
	// lacksParams is set if the spec is an offer's that leaves the params to its bindings. Its server may refuse that.
	lacksParams bool
	dropped     atomic.Bool
	answered    bool
	busy        bool
	due         time.Time
}

// observations returns what each link has learnt.
func (p *connections) observations() map[LinkID]Observation {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := map[LinkID]Observation{}
	for _, c := range p.byEndpoint {
		for id, l := range c.links {
			all[id] = l.Observation
		}
	}
	return all
}

// keep makes the wanted links, and drops all others. They all end with ctx. It reports whether it has made any.
func (p *connections) keep(ctx context.Context, wanted map[LinkID]WantedLink) (made bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, want := range wanted {
		c := p.byEndpoint[id.endpoint]
		if c == nil {
			c = p.connect(ctx, &want.Spec.Endpoint)
			p.byEndpoint[id.endpoint] = c
		}
		if c.links[id] == nil {
			c.add(id, want)
			made = true
		}
		c.links[id].names = want.names
	}
	for endpoint, c := range p.byEndpoint {
		for id, l := range c.links {
			if wanted[id].Spec == nil {
				l.dropped.Store(true)
				delete(c.links, id)
			}
		}
		if len(c.links) == 0 {
			c.drop()
			delete(p.byEndpoint, endpoint)
		}
	}
	return made
}

func (c *connection) add(id LinkID, want WantedLink) {
	l := &link{Observation: Observation{Problem: errPending}}
	if want.Spec.Tenancy == apis.TeamParams {
		l.team = want.namespace
		l.lacksParams = want.Spec.Params == nil
	}
	if c.dialErr == nil {
		l.client = c.Client(want.Spec)
		l.Caller = l.client
	}
	c.links[id] = l
	select {
	case c.added <- struct{}{}:
	default:
	}
}

func (p *connections) connect(ctx context.Context, endpoint *apis.Endpoint) *connection {
	c := &connection{
		links: map[LinkID]*link{}, added: make(chan struct{}, 1),
		firstSlots: make(chan struct{}, describeAtOnce), laterSlots: make(chan struct{}, describeAtOnce),
		describeEvery: timing.Scaled(describeEvery), retryEvery: retryEvery, changed: p.loop.Wake,
	}
	if endpoint.Tenancy != apis.Trusted {
		c.describeEvery = timing.Scaled(describeBindingsEvery)
		c.retryEvery = timing.Scaled(retryBindingsEvery)
		c.changed = p.loop.WakeSoon
	}
	c.Connection, c.dialErr = p.dial(endpoint)
	inUse, drop := context.WithCancel(ctx)
	c.drop = drop
	p.running.Go(func() {
		p.follow(inUse, c)
		if c.dialErr == nil {
			select {
			case <-ctx.Done():
			case <-time.After(closeAfter):
			}
			c.Close()
		}
	})
	return c
}

// follow describes a connection's links, each when it is due, until ctx ends.
func (p *connections) follow(ctx context.Context, c *connection) {
	var changes <-chan struct{}
	if c.dialErr == nil {
		changes = c.Changes()
	}
	for {
		reconnected := false
		select {
		case <-ctx.Done():
			return
		case <-changes:
			reconnected = true
		case <-c.added:
		case <-time.After(time.Until(nextTick(c.retryEvery))):
		}
		due := p.takeDue(c, reconnected)
		if len(due) == 0 {
			continue
		}
		// One health check covers all the links, so a server that is down costs no call for each.
		down := c.check(ctx)
		for l, slots := range due {
			if down != nil {
				p.record(ctx, c, l, nil, backend.UnreachableError{Err: down}, c.retryEvery)
			} else {
				p.running.Go(func() {
					p.describe(ctx, c, l, slots, max(c.retryEvery, time.Duration(len(due))*retrySpacing))
				})
			}
		}
	}
}

// nextTick returns the next multiple of a period, so that all links and connections share their wake-ups.
func nextTick(period time.Duration) time.Time {
	return time.Now().Truncate(period).Add(period)
}

// takeDue marks the links that are due as busy, and returns them with the slots that they queue for.
func (p *connections) takeDue(c *connection, all bool) map[*link]chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := map[*link]chan struct{}{}
	now := time.Now()
	for _, l := range c.links {
		if all {
			l.due = now
		}
		if l.busy || now.Before(l.due) {
			continue
		}
		l.busy = true
		l.due = nextTick(c.describeEvery)
		due[l] = c.laterSlots
		if !l.answered {
			due[l] = c.firstSlots
		}
	}
	return due
}

func (c *connection) check(ctx context.Context) error {
	if c.dialErr != nil {
		return c.dialErr
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return c.Check(ctx)
}

func (p *connections) describe(ctx context.Context, c *connection, l *link, slots chan struct{}, retry time.Duration) {
	var busy time.Duration
	if l.team != "" {
		done := p.turns.take(l.team)
		defer func() { done(busy) }()
	}
	if l.dropped.Load() || ctx.Err() != nil {
		return
	}
	timeouts := c.timeouts.Load()
	slots <- struct{}{}
	defer func() { <-slots }()
	// Once a first description has timed out, those that queued behind it fail at once. A start waits for every
	// first answer, so a server that hangs must cost it one timeout, and not one for each few links.
	if slots == c.firstSlots && c.timeouts.Load() > timeouts {
		p.record(ctx, c, l, nil, errors.New("its server has left other descriptions unanswered"), retry)
		return
	}
	call, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	start := time.Now()
	description, err := l.client.Describe(call)
	busy = time.Since(start)
	if l.team != "" && errors.Is(err, backend.ErrRefused) { // An early retry would get the same refusal.
		retry = c.describeEvery
	}
	if err != nil && backend.Interrupted(call) != nil {
		c.timeouts.Add(1)
	}
	p.record(ctx, c, l, description, err, retry)
}

// record stores the result of an attempt, and wakes the loop if it differs from the last.
func (p *connections) record(
	ctx context.Context, c *connection, l *link, description *backendv1.DescribeResponse, err error,
	retry time.Duration,
) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.busy = false
	if again := time.Now().Truncate(c.retryEvery).Add(retry); err != nil && again.Before(l.due) {
		l.due = again
	}
	next := l.After(description, err)
	same := l.answered && fmt.Sprint(err) == fmt.Sprint(l.Problem) && proto.Equal(next.Description, l.Description) &&
		slices.Equal(next.Reads, l.Reads) && next.Promise == l.Promise
	if same || ctx.Err() != nil {
		return
	}
	l.answered = true
	l.Observation = next
	for _, name := range l.names {
		switch {
		case err == nil:
			p.log.Info("backend described", "backend", name)
		case l.lacksParams && errors.Is(err, backend.ErrRefused):
			p.log.Info("offer's server reached, and it needs params from each binding", "backend", name)
		default:
			p.log.Warn("backend not ready", "backend", name, "cause", err)
		}
	}
	c.changed()
}
