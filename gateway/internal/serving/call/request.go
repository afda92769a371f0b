package call

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// maxMergedBytes is the size of the largest objects of which a merged view is tried.
const maxMergedBytes = 256 << 10

// requestKey tells apart the requests that are made of one object.
type requestKey struct {
	include           review.Includes
	secretAnnotations string
	anonymous         bool
	identity          reads.Identity
	// A request has a merged view, or else the view with this key.
	merged *reads.Set
	view   string
}

// request returns what a backend is sent: the review, with only the view of its objects, or whole if view is nil.
// It is anonymous if its answer is to be reused. Backends that see the same share one request.
func (d *Document) request(b *backend.Backend, view *reads.Set, terms backend.Reuse) (*backendv1.Request, error) {
	key := requestKey{
		include: b.Include, secretAnnotations: strings.Join(b.SecretAnnotations, " "),
		anonymous: terms.For > 0, identity: terms.Identity,
	}
	if view != nil && d.session.viewers[b.MergedView] > 1 {
		key.merged = b.MergedView
		if request, err := d.requestFor(key, b, b.MergedView); !errors.Is(err, errNoRoomForView) {
			return request, err
		}
		key.merged = nil
	}
	key.view = view.Key()
	return d.requestFor(key, b, view)
}

// requestFor returns the request with a key, and makes it if it is the first.
func (d *Document) requestFor(key requestKey, b *backend.Backend, view *reads.Set) (*backendv1.Request, error) {
	include := b.Include
	if d.Request().GetSubResource() == "" { // The document may be the parent of the session's subresource.
		include &^= review.Parent
	}
	namespace, parent, err := d.session.lookups.included(include)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	request, tried := d.requests[key]
	switch {
	case request != nil:
		return request, nil
	case tried, key.merged != nil && d.size() > maxMergedBytes:
		return nil, errNoRoomForView
	}
	request = d.prepare(b, view, key.anonymous, key.identity)
	// A large field must slow down, or be too large for, only the validators that read it.
	if key.merged != nil && review.ObjectBytes(request) > freeBytes {
		d.requests[key] = nil
		return nil, errNoRoomForView
	}
	if view != nil && !d.chargeView(request, b.ReadsPinned) {
		return nil, errNoRoomForView
	}
	request.NamespaceObject = namespace
	request.Parent = parent
	request.KubernetesVersion = d.session.lookups.cluster.KubernetesVersion()
	if key.anonymous {
		if err := review.Seal(request); err != nil {
			return nil, err
		}
	}
	d.requests[key] = request
	return request, nil
}

// prepare returns the part of a request that comes from the review. The document must be locked.
func (d *Document) prepare(
	b *backend.Backend, view *reads.Set, anonymous bool, kept reads.Identity,
) *backendv1.Request {
	r := d.review.ShowingAnnotations(b.SecretAnnotations)
	if anonymous {
		return r.PrepareAnonymous(b.Include, view, kept)
	}
	return r.Prepare(b.Include, view)
}

// IsCurrent reports whether a mutator's request is still the one that the document gives. It compares all that
// another mutator can change, and may be used while SendOnce runs.
func (c *Call) IsCurrent() bool {
	d := c.document
	d.mu.Lock()
	defer d.mu.Unlock()
	current := d.prepare(c.backend, c.view, c.Request.GetAnonymous(), c.reuse.Identity)
	return bytes.Equal(c.Request.GetObject(), current.GetObject()) &&
		slices.Equal(c.Request.GetWithheld(), current.GetWithheld())
}
