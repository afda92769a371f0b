// Package why tells which writes the gateway has refused, and which it admitted over a failure.
// It reads the gateway's Events with the caller's own rights, and trusts nothing in them.
package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/observe/events"
)

// Query selects records. A field that is not set selects all.
type Query struct {
	Namespace string
	// GatewayNamespace is required. It has the Events of cluster-scoped objects, and of terminating namespaces.
	GatewayNamespace string
	// Object is KIND or KIND/NAME, where KIND is any spelling that kubectl accepts.
	Object     string
	User       string
	Backend    string
	Since      time.Duration
	FailedOpen bool
}

// Item is a record, with the exception that would waive it if the caller may create one.
type Item struct {
	events.Record
	// MayHaveBeenRefused is how many of the calls that failed open can belong to a write that another review refused.
	MayHaveBeenRefused int32      `json:"mayHaveBeenRefused,omitempty"`
	Exception          *Exception `json:"exception,omitempty"`
	// ExistingException is set in place of Exception if the cluster has one with that name that has not expired.
	ExistingException string `json:"existingException,omitempty"`
}

// Answer is what a query has found.
type Answer struct {
	// Items are in order of their last occurrence, the oldest first.
	Items []Item `json:"items"`

	query         Query
	clusterScoped bool
	now           time.Time
	// misplacedIn is a namespace with an Event that was ignored, as it is about another one.
	misplacedIn string
	// lacksRight is set if an exception would waive a denial, but the caller may not create one.
	lacksRight bool
}

// Ask answers a query from a cluster's Events.
func Ask(ctx context.Context, client *kube.Client, query Query) (*Answer, error) {
	target, err := findTarget(ctx, client, query.Object, query.Namespace)
	if err != nil {
		return nil, err
	}
	answer := &Answer{Items: []Item{}, query: query, clusterScoped: target.clusterScoped, now: time.Now()}
	records, err := answer.read(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, item := range itemsOf(records) {
		if answer.selects(&item.Record) && target.selects(&item.Record) {
			answer.Items = append(answer.Items, item)
		}
	}
	slices.SortStableFunc(answer.Items, func(a, b Item) int {
		return cmp.Or(a.Last.Compare(b.Last), cmp.Compare(a.Backend, b.Backend))
	})
	answer.suggestExceptions(ctx, client)
	return answer, nil
}

// read returns the records of the namespaces that can hold an answer.
func (a *Answer) read(ctx context.Context, client *kube.Client) ([]*events.Record, error) {
	namespace, gateway := a.query.Namespace, a.query.GatewayNamespace
	if a.clusterScoped {
		records, err := a.list(ctx, client, gateway)
		if err != nil {
			return nil, fmt.Errorf("the Events of cluster-scoped objects are in the gateway's namespace: %w", err)
		}
		return records, nil
	}
	records, err := a.list(ctx, client, namespace)
	if err != nil || namespace == metav1.NamespaceAll || namespace == gateway {
		return records, err
	}
	// Only an administrator gets those that a terminating namespace could not take.
	displaced, err := a.list(ctx, client, gateway)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return append(records, displaced...), nil
}

// list returns the records of a namespace. Only the gateway's may hold one that is about another place: a tenant
// could otherwise make up a denial in a namespace that is not theirs.
func (a *Answer) list(ctx context.Context, client *kube.Client, namespace string) ([]*events.Record, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.Core.Events(namespace).List(ctx, options)
	})
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("source", events.Component).String()}
	var records []*events.Record
	err := pages.EachListItem(ctx, options, func(item runtime.Object) error {
		event := item.(*corev1.Event)
		record := events.Read(event)
		if record == nil {
			return nil
		}
		if event.Namespace == record.Namespace || event.Namespace == a.query.GatewayNamespace {
			records = append(records, record)
		} else {
			a.misplacedIn = event.Namespace
		}
		return nil
	})
	return records, err
}

// merge adds up the records that are repeats of each other. Each replica counts in an Event of its own.
func merge(records []*events.Record) (merged []*events.Record) {
	byKey := map[events.Key]*events.Record{}
	for _, record := range records {
		if first := byKey[record.Key()]; first != nil {
			first.Add(record)
			continue
		}
		byKey[record.Key()] = record
		merged = append(merged, record)
	}
	return merged
}

func (a *Answer) selects(r *events.Record) bool {
	q := &a.query
	return (q.Namespace == "" || a.clusterScoped || r.Namespace == q.Namespace) &&
		(q.User == "" || r.User == q.User) &&
		(q.Backend == "" || r.Backend == q.Backend) &&
		(q.Since == 0 || a.now.Sub(r.Last) <= q.Since) &&
		(!q.FailedOpen || r.Result == events.FailedOpen)
}
