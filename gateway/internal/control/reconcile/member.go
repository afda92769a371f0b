package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	describeTimeout = 3 * time.Second
	// A connection to a sidecar, or to several replicas, outlives the backend's
	// own rollouts, so a reconnect alone would not reveal a new description.
	describeEvery = 5 * time.Second
	retryEvery    = 500 * time.Millisecond
	// closeAfter outlasts any review that began before a link was retired.
	closeAfter = apis.MaxTimeout + 5*time.Second
)

var errNotAsked = errors.New("it has not described itself yet")

// member is a configured Backend with its link.
type member struct {
	config *apis.AdmissionBackend
	*link
}

// link is a client and what it has learnt. It outlives the edits of a Backend
// that change neither its endpoint nor its params. The fleet's lock guards it.
type link struct {
	client backend.Client
	retire context.CancelFunc

	description *backendv1.DescribeResponse
	described   bool  // description came through this link, and is not an inherited one
	problem     error // of the last attempt
}

// sameLink reports whether two versions of a Backend can share a link.
func sameLink(a, b *apis.Spec) bool {
	return reflect.DeepEqual(a.Endpoint, b.Endpoint) && reflect.DeepEqual(a.Params, b.Params) && a.Pinned() == b.Pinned()
}

func (l *link) asked() bool {
	return !errors.Is(l.problem, errNotAsked)
}

// backend returns the member as it stands.
func (m *member) backend() *backend.Backend {
	return m.describedAs(m.description)
}

func (m *member) describedAs(description *backendv1.DescribeResponse) *backend.Backend {
	b := backend.New(m.config, description, m.client)
	if !b.Blocked {
		// Until it has described itself, a call might lack what it needs included.
		b.Problem, b.Blocked = cmp.Or(m.problem, b.Problem), !m.described
	}
	return b
}

// connect starts a link, which keeps its description fresh until it is retired.
func (f *Fleet) connect(c *apis.AdmissionBackend) *link {
	ctx, retire := context.WithCancel(f.ctx)
	client, err := f.options.Dial(c)
	if err != nil {
		f.options.Log.Warn("backend not ready", "backend", c.Name, "cause", err)
		return &link{retire: retire, problem: err}
	}
	l := &link{client: client, retire: retire, problem: errNotAsked}
	f.links.Go(func() {
		defer client.Close()
		for ctx.Err() == nil {
			pause := describeEvery
			if !f.describe(ctx, c.Name, l) {
				pause = retryEvery
			}
			select {
			case <-ctx.Done():
			case <-client.Changes():
			case <-time.After(pause):
			}
		}
		select {
		case <-f.ctx.Done():
		case <-time.After(closeAfter):
		}
	})
	return l
}

// describe asks a backend once, publishes any news, and reports whether it answered.
func (f *Fleet) describe(ctx context.Context, name string, l *link) bool {
	callCtx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	description, err := l.client.Describe(callCtx)

	f.mu.Lock()
	defer f.mu.Unlock()
	sameProblem := fmt.Sprint(err) == fmt.Sprint(l.problem)
	if ctx.Err() != nil || sameProblem && (err != nil || proto.Equal(description, l.description)) {
		return err == nil
	}
	if l.problem = err; err == nil {
		l.description, l.described = description, true
		f.options.Log.Info("backend described", "backend", name)
	} else {
		f.options.Log.Warn("backend not ready", "backend", name, "cause", err)
	}
	f.news()
	return err == nil
}
