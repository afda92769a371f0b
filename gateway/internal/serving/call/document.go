package call

import (
	"sync"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Document is one object as it stands, with the requests that have been made of it. Several validators can use it
// at once. It has a lock because reading a jsondoc.Value writes to it.
type Document struct {
	session *Session

	mu     sync.Mutex
	review *review.Review
	// requests has nil for a merged view that was too large.
	requests map[requestKey]*backendv1.Request
	// viewBytes is the size of the large views that have been made.
	viewBytes int
}

// NewDocument returns the document of a review that shares no jsondoc.Value with one that is in use.
func NewDocument(session *Session, r *review.Review) *Document {
	return &Document{session: session, review: r, requests: map[requestKey]*backendv1.Request{}}
}

// Derive returns the document of another object in the same session, such as the stored object or a template's Pod.
func (d *Document) Derive(r *review.Review) *Document {
	return NewDocument(d.session, r)
}

// Request returns the review's request, without its objects.
func (d *Document) Request() *backendv1.Request {
	return d.review.Request
}

// Review returns the review as it stands. While validators run, its objects may be read only inside Read.
func (d *Document) Review() *review.Review {
	return d.review
}

// Read calls read with the document locked.
func (d *Document) Read(read func(*review.Review)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	read(d.review)
}

// size returns the bytes of the two objects. The document must be locked.
func (d *Document) size() int {
	return d.review.Object.Size() + d.review.OldObject.Size()
}

// SetObject replaces the object. It is for the chain of mutators, which has the document to itself.
func (d *Document) SetObject(object *jsondoc.Value) {
	d.review = d.review.WithObject(object)
	clear(d.requests)
}
