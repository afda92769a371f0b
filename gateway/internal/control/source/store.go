// Package source reads Backends from a cluster, and writes their status.
package source

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
)

// Store is the Backends of a cluster that one gateway serves.
type Store struct {
	*kube.Objects
}

// New returns a store, which Run fills, of the Backends with the selected labels.
func New(client dynamic.Interface, selector string, log *slog.Logger, changed func()) *Store {
	resource := schema.GroupVersionResource{Group: apis.Group, Version: "v1", Resource: apis.Resource}
	return &Store{kube.New(client.Resource(resource), metav1.ListOptions{LabelSelector: selector}, log.With("resource", apis.Resource), changed)}
}

// Backends returns them by name, for a Roster's Step.
func (s *Store) Backends() (standings []reconcile.Standing) {
	for _, object := range s.Cached() {
		data, _ := object.MarshalJSON() // it came from JSON
		latest, invalid := apis.Decode(data)
		standings = append(standings, reconcile.Standing{Latest: latest, Invalid: invalid})
	}
	slices.SortFunc(standings, func(a, b reconcile.Standing) int { return cmp.Compare(a.Latest.Name, b.Latest.Name) })
	return standings
}

// Reporter writes statuses for one leader.
type Reporter struct {
	*Store
	said map[types.UID]string
}

// Report writes each status that is news. The keys are the Backends as they were read.
func (r *Reporter) Report(ctx context.Context, statuses map[*apis.AdmissionBackend]apis.Status) (err error) {
	said := make(map[types.UID]string, len(statuses))
	for b, status := range statuses {
		// Two gateways that select one Backend would overwrite each other without end,
		// so each repeats itself only after a change of labels.
		gist := status
		gist.Conditions = slices.Clone(status.Conditions)
		for i := range gist.Conditions {
			gist.Conditions[i].LastTransitionTime = metav1.Time{}
		}
		said[b.UID] = encode([]any{b.Labels, gist})
		theirs := b.Status.Gateway != "" && b.Status.Gateway != status.Gateway
		if encode(status) == encode(b.Status) || theirs && said[b.UID] == r.said[b.UID] {
			continue
		}
		_, problem := r.Patch(ctx, b.Name, types.JSONPatchType, []byte(encode([]map[string]any{
			{"op": "replace", "path": "/metadata/resourceVersion", "value": b.ResourceVersion},
			{"op": "add", "path": "/status", "value": status},
		})), metav1.PatchOptions{}, "status")
		if problem != nil {
			delete(said, b.UID)
		}
		if !apierrors.IsConflict(problem) && !apierrors.IsNotFound(problem) {
			err = cmp.Or(err, problem)
		}
	}
	r.said = said
	return err
}

func encode(value any) string {
	data, _ := json.Marshal(value) // API types always encode
	return string(data)
}
