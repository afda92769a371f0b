package inventory

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// URLVariable is the environment variable that gives a Server's URL to a backend in another process.
const URLVariable = "ADMITGATE_INVENTORY"

// Server serves the objects of an offline command, laid over those of a cluster if the command has one.
// It keeps a log of its changes, so that a Client fetches each object once however often it asks.
type Server struct {
	// URL is where a Client finds it.
	URL     string
	server  *http.Server
	cluster *APIServer // or nil

	mu      sync.Mutex
	current map[key]change
	log     []change
	// first is the position of the log's start. A Client that is further back gets all objects anew.
	first int
}

type key struct {
	resource        schema.GroupResource
	namespace, name string
}

// change sets or deletes one object.
type change struct {
	key
	kind string
	// object is JSON, which several goroutines can read. That of a deletion is the last version.
	object  []byte
	deleted bool
}

// Serve starts a Server on loopback. The cluster may be nil.
// The URL has a random part, so other users of the machine cannot read the objects.
func Serve(cluster *rest.Config) (_ *Server, err error) {
	s := &Server{current: map[key]change{}, first: 1}
	if cluster != nil {
		if s.cluster, err = NewAPIServer(cluster); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	root := "/" + rand.Text()
	s.URL = "http://" + listener.Addr().String() + root
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+root+changesPath, s.serveChanges)
	routes.HandleFunc("POST "+root+reviewPath, s.serveReview)
	s.server = &http.Server{Handler: routes}
	go func() { _ = s.server.Serve(listener) }() // If it ends early, the look-ups fail and say so.
	return s, nil
}

// Close ends the server and its requests.
func (s *Server) Close() error {
	return s.server.Close()
}

func newChange(resource schema.GroupResource, object *jsondoc.Value) change {
	return change{
		key:  key{resource, object.Get("metadata", "namespace").Text(), object.Get("metadata", "name").Text()},
		kind: object.Get("kind").Text(), object: Withhold(object).Bytes(),
	}
}

// Put adds an object, in the place of any other with its name.
func (s *Server) Put(resource schema.GroupResource, object *jsondoc.Value) {
	s.record(newChange(resource, object))
}

// Rewind replaces an object that was Put with its stored version, or hides it if that is nil, until undo is called.
// That is how a cluster is while it admits the object.
func (s *Server) Rewind(resource schema.GroupResource, object, stored *jsondoc.Value) (undo func()) {
	earlier := newChange(resource, object)
	s.mu.Lock()
	applied, found := s.current[earlier.key]
	s.mu.Unlock()
	if !found {
		return func() {}
	}
	earlier.deleted = true
	if stored != nil {
		earlier = newChange(resource, stored)
	}
	s.record(earlier)
	return func() { s.record(applied) }
}

func (s *Server) record(c change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current[c.key] = c
	s.log = append(s.log, c)
}

// Clear drops all the objects that were Put.
func (s *Server) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.log) > 0 {
		s.first += len(s.log) + 1
		s.log = nil
		clear(s.current)
	}
}

// changesSince returns the changes of a selection's resource from a position on, and the position after them.
func (s *Server) changesSince(position int, selection Selection) (changes []change, isReset bool, next int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next = s.first + len(s.log)
	isReset = position < s.first || position > next
	if isReset {
		position = s.first
	}
	return slices.DeleteFunc(slices.Clone(s.log[position-s.first:]), func(c change) bool {
		return c.resource.Group != selection.Group || !selection.names(c.resource.Resource, c.kind)
	}), isReset, next
}

// serveChanges answers with the events of a watch. The last is a bookmark, or else an error.
func (s *Server) serveChanges(w http.ResponseWriter, r *http.Request) {
	encoder := json.NewEncoder(w)
	var request changesRequest
	err := json.NewDecoder(r.Body).Decode(&request)
	if err == nil {
		err = s.sendChanges(r.Context(), request, func(e Event) error { return encoder.Encode(e) })
	}
	if err != nil {
		// If this fails too, the client misses the bookmark.
		_ = encoder.Encode(map[string]any{"type": watch.Error, "object": metav1.Status{Message: err.Error()}})
	}
}

func (s *Server) sendChanges(ctx context.Context, request changesRequest, send func(Event) error) error {
	selection := request.Selection
	selector, err := labels.Parse(selection.LabelSelector)
	if err != nil {
		return err
	}
	position, _ := strconv.Atoi(request.Since) // A first request has none.
	changes, isReset, next := s.changesSince(position, selection)
	if isReset {
		if err := send(Event{Type: Reset}); err != nil {
			return err
		}
		// The input may bring a resource that the cluster does not have yet.
		err := s.sendStored(ctx, selection, send)
		if err != nil && (len(changes) == 0 || !errors.Is(err, ErrNotServed)) {
			return err
		}
	}
	for _, c := range changes {
		if err := selection.checkScope(c.namespace != ""); err != nil {
			return err
		}
		event, err := c.event(selection, selector)
		if err == nil {
			err = send(event)
		}
		if err != nil {
			return err
		}
	}
	bookmark := jsondoc.NewObject().Set(jsondoc.NewString(strconv.Itoa(next)), "metadata", "resourceVersion")
	return send(Event{Type: watch.Bookmark, Object: bookmark})
}

func (s *Server) sendStored(ctx context.Context, selection Selection, send func(Event) error) error {
	if s.cluster == nil {
		return nil
	}
	collection, err := s.cluster.Resolve(ctx, selection)
	if err != nil {
		return err
	}
	_, err = collection.List(ctx, func(object *jsondoc.Value) error {
		return send(Event{Type: watch.Added, Object: Withhold(object)})
	})
	return err
}

// event returns the change as a selection's watch sees it. An object that is not selected counts as deleted.
func (c change) event(selection Selection, selector labels.Selector) (Event, error) {
	object, err := jsondoc.Parse(c.object)
	if c.deleted || selection.Namespace != "" && selection.Namespace != c.namespace ||
		selection.Name != "" && selection.Name != c.name || !selector.Matches(review.Labels(object)) {
		return Event{Type: watch.Deleted, Object: object}, err
	}
	return Event{Type: watch.Added, Object: object}, err
}

// serveReview allows what the roles among the objects allow, and leaves the rest to the cluster.
func (s *Server) serveReview(w http.ResponseWriter, r *http.Request) {
	var spec authorizationv1.SubjectAccessReviewSpec
	var status authorizationv1.SubjectAccessReviewStatus
	err := json.NewDecoder(r.Body).Decode(&spec)
	if err == nil {
		status.Allowed, err = s.rolesAllow(&spec)
	}
	if err == nil && !status.Allowed && s.cluster != nil {
		status, err = s.cluster.Review(r.Context(), spec)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	_ = json.NewEncoder(w).Encode(status) // The client reports an answer that is cut short.
}
