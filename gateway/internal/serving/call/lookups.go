package call

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// lookupShare limits a read to this fraction of the review's time, so that a
// slow one cannot fail the backends that do not need it.
const lookupShare = 4

// Cluster reads what a review does not hold.
type Cluster interface {
	cluster.ObjectReader
	// Namespace returns a namespace's labels, and its metadata as a JSON object if more than labels is known.
	Namespace(ctx context.Context, name string) (labels.Set, []byte, error)
	// Parent returns the labels and the metadata of the object that a subresource request is about, as they are now.
	Parent(ctx context.Context, request *backendv1.Request) (labels.Set, []byte, error)
	// WholeParent returns all of that object, as it is now. It is the caller's own.
	WholeParent(ctx context.Context, request *backendv1.Request) (*jsondoc.Value, error)
	// Stored returns a whole object as it is now. It is the caller's own.
	Stored(ctx context.Context, ref cluster.Ref) (*jsondoc.Value, error)
	// KubernetesVersion returns a version such as "v1.34", or "" if that is not known. It never waits.
	KubernetesVersion() string
}

// scaleTargetGone skips a backend. A scale is a compare-and-swap on its
// parent, so it cannot succeed now, and the client gets the apiserver's own 404.
// That holds for no other subresource: a Pod can appear after the read.
const scaleTargetGone match.Skip = "the object to scale is gone"

var (
	errScaleTargetGone = errors.New(string(scaleTargetGone))
	errNoCluster       = errors.New("the backend needs the Namespace, but the gateway has no cluster (--kubeconfig)")
	errLate            = errors.New("in time")
	errNotCached       = errors.New("only the cluster knows")
)

// lookups makes each read at most once for a review, and only on demand. Any goroutine may use it.
type lookups struct {
	ctx     context.Context
	cluster Cluster
	request *backendv1.Request
	timeout time.Duration

	// cachedNamespace is what the cluster's cache answers, and namespace what the cluster does if that fails.
	cachedNamespace, namespace, parent found
	askingCache                        sync.Once
	askingNamespace, askingParent      Once
}

// found is the result of a read.
type found struct {
	labels labels.Set
	json   []byte
	err    error
}

func (l *lookups) read(
	what string, timeout time.Duration, get func(context.Context) (labels.Set, []byte, error),
) found {
	ctx, cancel := context.WithTimeout(l.ctx, timeout)
	defer cancel()
	var f found
	f.labels, f.json, f.err = get(ctx)
	if f.err != nil && ctx.Err() != nil {
		f.err = fmt.Errorf("cannot read the %s %w: %w", what, errLate, f.err)
	} else if f.err != nil {
		f.err = fmt.Errorf("cannot read the %s: %w", what, f.err)
	}
	return f
}

func (l *lookups) getNamespace(ctx context.Context) (labels.Set, []byte, error) {
	return l.cluster.Namespace(ctx, l.request.GetNamespace())
}

// readCachedNamespace gives the read no time, so that only a cache can answer it.
func (l *lookups) readCachedNamespace() found {
	l.askingCache.Do(func() { l.cachedNamespace = l.read("namespace", 0, l.getNamespace) })
	return l.cachedNamespace
}

func (l *lookups) readNamespace() found {
	if cached := l.readCachedNamespace(); cached.err == nil {
		return cached
	}
	l.askingNamespace.Do(func() { l.namespace = l.read("namespace", l.timeout, l.getNamespace) })
	return l.namespace
}

func (l *lookups) readParent() found {
	l.askingParent.Do(func() {
		l.parent = l.read("parent", l.timeout, func(ctx context.Context) (labels.Set, []byte, error) {
			return l.cluster.Parent(ctx, l.request)
		})
		if apierrors.IsNotFound(l.parent.err) && l.request.GetSubResource() == "scale" {
			l.parent.err = errScaleTargetGone
		}
	})
	return l.parent
}

// ReadStored reads a whole object from the cluster, within the time of one look-up.
func (s *Session) ReadStored(ref cluster.Ref) (*jsondoc.Value, error) {
	ctx, cancel := context.WithTimeout(s.lookups.ctx, s.lookups.timeout)
	defer cancel()
	return s.lookups.cluster.Stored(ctx, ref)
}

// included returns the metadata of the namespace and of the parent, as far as include asks for them.
func (l *lookups) included(include review.Includes) (namespace, parent []byte, err error) {
	if include.Has(review.Namespace) && rules.Namespaced(l.request) {
		found := l.readNamespace()
		if found.err != nil {
			return nil, nil, found.err
		}
		if found.json == nil {
			return nil, nil, errNoCluster
		}
		namespace = found.json
	}
	if include.Has(review.Parent) && l.request.GetSubResource() != "" {
		found := l.readParent()
		return namespace, found.json, found.err
	}
	return namespace, nil, nil
}

// hasCached reports whether included would return without waiting for the cluster.
func (l *lookups) hasCached(include review.Includes) bool {
	if include.Has(review.Parent) && l.request.GetSubResource() != "" {
		return false
	}
	return !include.Has(review.Namespace) || !rules.Namespaced(l.request) || l.readCachedNamespace().err == nil
}

// NewLookup returns the objects that the apiserver's admission plug-ins read. All its reads of the cluster share the
// time of one, which starts now. It gives nothing for one that fails, so that a workload is still judged.
func (s *Session) NewLookup() apiobject.Lookup {
	deadline := time.Now().Add(s.lookups.timeout)
	reader := &cluster.Memo{Reader: s.lookups.cluster}
	return func(query apiobject.Query) []*jsondoc.Value {
		ctx, cancel := context.WithDeadline(s.lookups.ctx, deadline)
		defer cancel()
		objects, _ := reader.Objects(ctx, query) // The cluster's cache logs what it cannot read.
		return objects
	}
}

// cachedLookups is a match.Lookups that never waits for the cluster.
type cachedLookups struct{ *lookups }

func (l cachedLookups) NamespaceLabels() (labels.Labels, error) {
	namespace := l.readCachedNamespace()
	return namespace.labels, namespace.err
}

// ParentLabels fails, since no cache holds parents.
func (cachedLookups) ParentLabels() (labels.Labels, error) {
	return nil, errNotCached
}

// waitingLookups is the match.Lookups of a caller that holds a document's lock. It unlocks the document
// while it waits for the cluster, so that a slow read delays only the backends that need it.
type waitingLookups struct{ document *Document }

func (l waitingLookups) NamespaceLabels() (labels.Labels, error) {
	return l.unlocked(l.document.session.lookups.readNamespace)
}

func (l waitingLookups) ParentLabels() (labels.Labels, error) {
	return l.unlocked(l.document.session.lookups.readParent)
}

func (l waitingLookups) unlocked(read func() found) (labels.Labels, error) {
	l.document.mu.Unlock()
	defer l.document.mu.Lock()
	f := read()
	return f.labels, f.err
}
