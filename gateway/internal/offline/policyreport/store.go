package policyreport

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/admitgate/admitgate/gateway/internal/offline/scan"
)

// requestTimeout is twice the apiserver's own limit on a request.
const requestTimeout = 2 * time.Minute

// Store is the reports of one owner in a cluster.
type Store struct {
	// API is the one in which they are kept.
	API     API
	objects dynamic.Interface
	// names are those of the reports that were there before the scan.
	names map[scope][]string
}

// Open finds an owner's reports in a namespace, or with none in the whole cluster.
// It takes the first of the APIs that the cluster serves.
func Open(ctx context.Context, config *rest.Config, candidates []API, owner, namespace string) (*Store, error) {
	config = rest.CopyConfig(config)
	config.Timeout = requestTimeout
	objects, objectsErr := dynamic.NewForConfig(config)
	meta, metaErr := metadata.NewForConfig(config)
	if err := errors.Join(objectsErr, metaErr); err != nil {
		return nil, err
	}
	var missing []string
	for _, api := range candidates {
		s := &Store{API: api, objects: objects, names: map[scope][]string{}}
		switch err := s.findNames(ctx, meta, owner, namespace); {
		case err == nil:
			return s, nil
		case !apierrors.IsNotFound(err):
			return nil, fmt.Errorf("cannot list the reports: %w", err)
		}
		missing = append(missing, api.String())
	}
	return nil, fmt.Errorf("the cluster does not serve the reports of %s: install the CRDs",
		strings.Join(missing, " or "))
}

func (s *Store) findNames(ctx context.Context, meta metadata.Interface, owner, namespace string) error {
	for _, kind := range slices.Compact([]string{s.API.kind, s.API.kindIn(namespace)}) {
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return meta.Resource(s.API.resourceOf(kind)).Namespace(namespace).List(ctx, options)
		})
		err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: ownerLabel + "=" + owner},
			func(object runtime.Object) error {
				found := object.(*metav1.PartialObjectMetadata)
				key := scope{path.Join(found.Labels[boundLabel], found.Labels[backendLabel]), found.Namespace}
				s.names[key] = append(s.names[key], found.Name)
				return nil
			})
		if err != nil {
			return err
		}
	}
	return nil
}

// Write puts the reports in place of the earlier ones. A namespace that refuses its own holds up no other.
func (s *Store) Write(ctx context.Context, reports *Reports) error {
	scopes := slices.AppendSeq(slices.Collect(maps.Keys(reports.passed)), maps.Keys(s.names))
	slices.SortFunc(scopes, compareScopes)
	var errs []error
	for _, one := range slices.Compact(scopes) {
		err := s.writeScope(ctx, reports, one)
		if err != nil && !isGone(err) {
			errs = append(errs, fmt.Errorf("cannot write the report of %s in %q: %w", one.backend, one.namespace, err))
		}
	}
	return errors.Join(errs...)
}

// isGone reports whether a write failed because its namespace has been deleted.
func isGone(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	missing := ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil &&
		status.ErrStatus.Details.Kind == "namespaces"
	return missing || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// writeScope removes a finding, or a report, only if the scan of that scope was complete.
func (s *Store) writeScope(ctx context.Context, reports *Reports, in scope) error {
	client := s.objects.Resource(s.API.resourceOf(s.API.kindIn(in.namespace))).Namespace(in.namespace)
	results := reports.resultsIn(in)
	complete := len(reports.gapsIn(in)) == 0
	if !complete {
		earlier, err := read(ctx, client, s.names[in])
		if err != nil {
			return err
		}
		results = carryOver(results, earlier)
	}
	var series []*report
	if _, judged := reports.passed[in]; judged || !complete {
		series = reports.series(in, results)
	}
	var stale []string
	for _, name := range s.names[in] {
		switch {
		case slices.ContainsFunc(series, func(r *report) bool { return r.Name == name }):
		case complete:
			stale = append(stale, name)
		default: // its findings have moved to the others
			emptied := reports.empty(in, 0)
			emptied.Name = name
			series = append(series, emptied)
		}
	}
	for _, one := range series {
		data, _ := json.Marshal(one) // It holds only strings and numbers.
		_, err := client.Patch(ctx, one.Name, types.ApplyPatchType, data,
			metav1.PatchOptions{FieldManager: source, Force: new(true)})
		if err != nil {
			return err
		}
	}
	for _, name := range stale {
		err := client.Delete(ctx, name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func read(ctx context.Context, client dynamic.ResourceInterface, names []string) ([]result, error) {
	var results []result
	for _, name := range names {
		object, err := client.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		var stored report
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &stored)
		}
		if err != nil {
			return nil, err
		}
		results = append(results, stored.Results...)
	}
	return results, nil
}

// carryOver adds the earlier findings that an incomplete scan did not come upon again. They keep their time.
func carryOver(results, earlier []result) []result {
	type key struct {
		rule, result string
		object       scan.Reference
	}
	seen := map[key]bool{}
	var merged []result
	for i, one := range slices.Concat(results, earlier) {
		if len(one.Resources) == 0 || one.Result == pass { // An error or a pass holds only for its own scan.
			if i < len(results) {
				merged = append(merged, one)
			}
			continue
		}
		k := key{one.Rule, one.Result, one.Resources[0]}
		if !seen[k] {
			seen[k] = true
			merged = append(merged, one)
		}
	}
	return merged
}
