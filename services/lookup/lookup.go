// Package lookup lets a backend read other objects of its cluster, and ask its authorizer.
//
// Each query has a cache, which keeps only the parts of the objects that the query reads. A cache that has not been
// filled, or has lost its watch for long, gives an error and never an empty list.
//
// The backend reads with its own rights. So params that say what to read must ask for sdk.IncludeCluster, which keeps
// a team's params from reaching a handler or its check. Elsewhere, as in setup, call nothing but [Cluster.Lookup].
package lookup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/internal/inventory"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
)

// ErrUnavailable marks every error that comes of the cluster, of the backend's rights or of its memory.
// It says nothing about the request, so a backend returns it as a failure, unless it is also ErrNotListed.
var ErrUnavailable = errors.New("the cluster cannot be read")

// ErrNotListed marks an ErrUnavailable whose cache is still on its first attempt to list. Every restart of a backend
// causes it, so a backend denies with 429: a failure would admit violations under failurePolicy Ignore. It cannot
// last, since that attempt has a time limit. A missing right, or any other error of the attempt, ends it at once.
var ErrNotListed = errors.New("the first list has not arrived yet")

// NotListedStatus returns the denial for an ErrNotListed, which asks the client to try again. The rule starts its
// message.
func NotListedStatus(rule string, err error) metav1.Status {
	return metav1.Status{
		Message: fmt.Sprintf("%s %v: try again", rule, err),
		Reason:  metav1.StatusReasonTooManyRequests, Code: http.StatusTooManyRequests,
		Details: &metav1.StatusDetails{RetryAfterSeconds: 1},
	}
}

// unavailableError is an ErrUnavailable in its own words.
type unavailableError struct{ error }

func (e unavailableError) Is(target error) bool {
	return target == ErrUnavailable || target == ErrNotListed && errors.Is(e.error, target)
}

func unavailable(format string, args ...any) error {
	return unavailableError{fmt.Errorf(format, args...)}
}

// checkPatience is how long Check waits for a first list. The gateway gives a description twice as long.
const checkPatience = 5 * time.Second

// Selection is some objects of one resource.
type Selection = inventory.Selection

// Query says which objects a backend needs, and what of them.
type Query struct {
	Selection
	// Reads are the parts to keep, as for [sdk.Match.Reads]. Without them all is kept but managedFields.
	// The values of a Secret are always blank.
	Reads []string
	// IndexBy, if set, is a JSON Pointer with * for any one segment. The strings and numbers there are an object's
	// keys for [Objects.Indexed].
	IndexBy string
}

// Decoder turns an object into the value that a cache keeps, and estimates the memory of that value.
// Calls share the value, so nothing may change it.
type Decoder[T any] func(json []byte) (value T, bytes int, err error)

// Cluster is a backend's way to its cluster, with the caches of all its params.
type Cluster[T any] struct {
	// lifetime ends the caches' requests.
	lifetime context.Context
	connect  func() (connection, error)
	decode   Decoder[T]
	log      *slog.Logger
	budget   *budget
	probe    authorizerProbe

	mu     sync.Mutex
	caches map[string]*cache[T]
}

// New returns a Cluster that works until ctx ends. It reads the options, and connects, at its first use.
func New[T any](ctx context.Context, options *Options, decode Decoder[T]) *Cluster[T] {
	return &Cluster[T]{
		lifetime: ctx, connect: sync.OnceValues(options.connect), decode: decode, log: options.logger(),
		budget: newBudget(), caches: map[string]*cache[T]{},
	}
}

// Watch is a valid query. Its cache starts when it is first used, and ends when it has long been unused.
// Equal queries share one.
type Watch[T any] struct {
	cluster   *Cluster[T]
	key       string
	selection Selection
	view      *reads.Set
	indexBy   jsondoc.Pointer
}

// Lookup checks a query. It makes no request, so it is safe for any params.
func (c *Cluster[T]) Lookup(query Query) (*Watch[T], error) {
	if (query.Resource == "") == (query.Kind == "") {
		return nil, errors.New("a look-up needs either a resource or a kind")
	}
	if _, err := labels.Parse(query.LabelSelector); err != nil {
		return nil, fmt.Errorf("labelSelector: %w", err)
	}
	indexBy, err := jsondoc.ParsePointer(query.IndexBy)
	if err != nil {
		return nil, fmt.Errorf("indexBy: %w", err)
	}
	pointers := query.Reads
	if len(pointers) > 0 && query.IndexBy != "" {
		pointers = append(slices.Clip(pointers), query.IndexBy)
	}
	pointers, err = reads.Normalize(pointers)
	if err != nil {
		return nil, fmt.Errorf("reads: %w", err)
	}
	query.Reads = pointers
	view, _ := reads.Parse(pointers) // They are normal.
	return &Watch[T]{
		cluster: c, key: fmt.Sprintf("%#v", query), selection: query.Selection, view: view, indexBy: indexBy,
	}, nil
}

// Objects returns the cache's objects. It waits for the first list until ctx ends. Any error is an ErrUnavailable.
func (w *Watch[T]) Objects(ctx context.Context) (*Objects[T], error) {
	var objects *Objects[T]
	feed, err := w.cluster.feedFor(w)
	if err == nil {
		objects, err = feed(ctx)
	}
	if err != nil {
		return nil, unavailable("cannot look up %s: %w", w.selection, err)
	}
	return objects, nil
}

// Check starts the cache, and returns why Objects would fail, or nil. It is for [sdk.Handler.WithCheck].
func (w *Watch[T]) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	_, err := w.Objects(ctx)
	return err
}
