// Package scan judges the objects that a cluster stores, as dry runs through the real dispatcher.
//
// A scanner lists each resource once, and gives each object to its surveys. A survey is one set of Backends in one
// role, with what they have said so far. A diff has two surveys, and any other scan has one.
package scan

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Options say what is scanned, and how.
type Options struct {
	// Namespace is empty for the whole cluster.
	Namespace string
	// Exempt namespaces are judged only by Backends with includeExempt.
	Exempt []string
	// Skip holds resources that are left out.
	Skip []schema.GroupResource
	User *backendv1.UserInfo
	// Concurrency is the number of objects that are judged at once.
	Concurrency int
	// Quote lets the report hold error texts, which can repeat parts of an object, and the messages that
	// redact.WithheldNotice keeps from the viewers of a namespace.
	Quote bool
	// ListAllowed lets the report name the objects that are allowed, besides counting them.
	ListAllowed bool
	// Progress is told the resource at hand and the objects read so far, from one goroutine.
	Progress func(resource string, objects int)
}

// Run gives what a cluster stores to the validators. What it cannot list or judge is a Gap in the report.
// An error means that there is no report.
func Run(ctx context.Context, config *rest.Config, snapshot *reconcile.Snapshot, options Options) (*Report, error) {
	s, err := newScanner(ctx, config, options)
	if err != nil {
		return nil, err
	}
	validation := s.newSurvey(snapshot)
	defer validation.close()
	validation.useValidators(validation.backends)
	if err := s.run(ctx, validation); err != nil {
		return nil, err
	}
	return validation.report(s.objects), nil
}

// scanner is one scan.
type scanner struct {
	Options
	cluster *reader
	owners  *owners
	objects int // only the goroutine that lists touches it
	// namespaceLabels are those of Options.Namespace, or nil if they are not known.
	namespaceLabels labels.Set
}

func newScanner(ctx context.Context, config *rest.Config, options Options) (*scanner, error) {
	cluster, err := newReader(config)
	if err != nil {
		return nil, err
	}
	if err := cluster.ReadVersion(ctx); err != nil {
		return nil, err
	}
	var namespaceLabels labels.Set
	if options.Namespace != "" {
		// A mistyped namespace holds nothing, and would pass for clean.
		if namespaceLabels, _, err = cluster.Namespace(ctx, options.Namespace); apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return &scanner{
		Options: options, cluster: cluster, owners: newOwners(ctx, cluster, options.Namespace),
		namespaceLabels: namespaceLabels,
	}, nil
}

// run lists all that the surveys' judges cover.
func (s *scanner) run(ctx context.Context, surveys ...*survey) error {
	served, err := s.cluster.discover(ctx)
	if err != nil {
		return err
	}
	var resources []schema.GroupVersionResource
	targets := map[schema.GroupVersionResource][]*target{}
	for _, one := range surveys {
		one.noteExemptions()
		for _, t := range one.plan(served) {
			if targets[t.resource] == nil {
				resources = append(resources, t.resource)
			}
			targets[t.resource] = append(targets[t.resource], t)
		}
	}
	for i, resource := range resources {
		s.scan(ctx, targets[resource], fmt.Sprintf("%.40s (%d of %d)", resource.GroupResource(), i+1, len(resources)))
		delete(targets, resource) // Its dispatchers are no longer needed.
	}
	return ctx.Err()
}

func (s *scanner) exempts(namespace string) bool {
	return slices.Contains(s.Exempt, namespace)
}

// scan lists one resource, and gives each object to each of its targets. The step names it in the progress.
func (s *scanner) scan(ctx context.Context, targets []*target, step string) {
	list := listing{resource: targets[0].resource, namespace: s.Namespace, format: table}
	if slices.ContainsFunc(targets, (*target).needsWholeObjects) {
		list.format = whole
	}
	for _, t := range targets {
		t.passes = t.newPasses()
		if list.format == table {
			t.survey.note(
				"No Backend for Secrets is granted SecretData, so they were judged by their metadata, type and keys.")
		}
	}
	var judging errgroup.Group
	judging.SetLimit(s.Concurrency)
	err := s.cluster.each(ctx, list, func(item *jsondoc.Value) {
		s.objects++
		s.Progress(step, s.objects)
		judging.Go(func() error {
			var unreadable error
			if list.format == table {
				item, unreadable = secretOf(item)
			}
			for _, t := range targets {
				t.survey.judge(ctx, t, t.withKind(item), unreadable)
			}
			return nil
		})
	})
	_ = judging.Wait() // What goes wrong is a gap.
	if err == nil {
		return
	}
	for _, t := range targets {
		for _, b := range t.backends() {
			t.survey.addGap(Gap{
				Backend: b.Name(), Resource: t.name(), Message: verdict.Line("cannot list: "+err.Error(), maxMessage),
			})
		}
	}
}

// withKind gives a listed item its apiVersion and kind, which the items of a built-in kind lack.
func (t *target) withKind(item *jsondoc.Value) *jsondoc.Value {
	return item.With(jsondoc.Pointer{"apiVersion"}, jsondoc.NewString(t.resource.GroupVersion().String())).
		With(jsondoc.Pointer{"kind"}, jsondoc.NewString(t.kind))
}

// review returns the dry run of creating a stored object, or of an update that changes nothing.
func (s *scanner) review(t *target, operation backendv1.Operation, object *jsondoc.Value) *review.Review {
	request := t.request(operation, object.Get("metadata", "namespace").Text())
	request.Uid = string(uuid.NewUUID())
	request.Name = object.Get("metadata", "name").Text()
	request.UserInfo = s.User
	if t.resource.GroupResource() == namespaces {
		request.Namespace = request.GetName()
	}
	r := &review.Review{APIVersion: review.V1, Request: request, Object: object}
	if operation == backendv1.Operation_OPERATION_UPDATE {
		r.OldObject = object
	}
	request.Options = review.DryRunOptions(operation)
	return r
}
