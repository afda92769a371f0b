package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const manifestNote = "Each manifest was checked as a CREATE, as it is written. An apiserver would first add defaults, " +
	"run its own validation and admission, and make the Pods of a workload."

// input is the documents of a check, which can stand in for the cluster, and the report on them.
type input struct {
	*Report
	simulation review.Simulation
	objects    map[objectKey]*review.Review
}

func newInput(simulation review.Simulation) *input {
	return &input{Report: &Report{Allowed: true}, simulation: simulation, objects: map[objectKey]*review.Review{}}
}

type objectKey struct{ group, resource, namespace, name string }

// read returns a review for each document.
func (in *input) read(documents []manifest.Document) ([]*review.Review, error) {
	for _, document := range documents {
		in.simulation.Learn(document.Object)
	}
	reviews := make([]*review.Review, len(documents))
	for i, document := range documents {
		r, err := in.simulation.Review(document.Object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", document.Source, err)
		}
		reviews[i] = r
		if r.Object != nil && r.Request.GetSubResource() == "" {
			in.objects[keyOf(r.Request)] = r
		}
		if document.Object.Get("kind").Text() != review.Kind {
			in.note(manifestNote)
			if err := in.vetKind(r.Request); err != nil {
				return nil, fmt.Errorf("%s: %w", document.Source, err)
			}
		}
	}
	return reviews, nil
}

func keyOf(request *backendv1.Request) objectKey {
	return objectKey{request.GetResource().GetGroup(), request.GetResource().GetResource(), request.GetNamespace(), cluster.ParentName(request)}
}

// moreKinds are known, though client-go has no types for them.
var moreKinds = []schema.GroupKind{
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}, {Group: "apiregistration.k8s.io", Kind: "APIService"}, {Group: apis.Group, Kind: apis.Kind},
}

// vetKind keeps a mistyped kind, which matches no rule, from passing for allowed.
// It refuses one that Kubernetes lacks, and notes one that is custom or on its way out.
func (in *input) vetKind(request *backendv1.Request) error {
	kind := schema.GroupKind{Group: request.GetKind().GetGroup(), Kind: request.GetKind().GetKind()}
	versioned := kind.WithVersion(request.GetKind().GetVersion())
	builtin, _ := scheme.Scheme.New(versioned)
	if old, ok := builtin.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		major, minor := old.APILifecycleRemoved()
		in.note(fmt.Sprintf("Kubernetes %d.%d and later do not serve %s in %s. Rules for its other versions were not matched.", major, minor, kind.Kind, versioned.GroupVersion()))
	}
	if _, defined := in.simulation.Resources[kind]; defined || builtin != nil || slices.Contains(moreKinds, kind) {
		return nil
	}
	if !strings.Contains(kind.Group, ".") { // the group of a custom kind has a dot
		return fmt.Errorf("%q is not a kind of %s in current Kubernetes", kind.Kind, versioned.GroupVersion())
	}
	scope := "namespaced"
	if request.GetNamespace() == "" {
		scope = "cluster-scoped"
	}
	in.note(fmt.Sprintf("%s was taken to be the %s resource %s. Add its CustomResourceDefinition to the input to be sure.",
		kind, scope, request.GetResource().GetResource()))
	return nil
}

// Namespace implements dispatch.Cluster.
func (in *input) Namespace(_ context.Context, name string) (labels.Set, []byte, error) {
	meta, found, err := in.metadata(objectKey{"", "namespaces", name, name})
	if !found {
		in.note(fmt.Sprintf("The Namespace %s is not in the input, so it was taken to have no label but its name.", name))
		meta = metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}
	}
	namespace, encodeErr := cluster.NewMetadata("v1", "Namespace", meta)
	return namespace.Labels, namespace.JSON, errors.Join(err, encodeErr)
}

// Parent implements dispatch.Cluster.
func (in *input) Parent(_ context.Context, request *backendv1.Request) (labels.Set, []byte, error) {
	meta, found, err := in.metadata(keyOf(request))
	if !found {
		return nil, nil, fmt.Errorf("add %s/%s to the input", request.GetResource().GetResource(), request.GetName())
	}
	parent, encodeErr := cluster.NewParent(meta)
	return parent.Labels, parent.JSON, errors.Join(err, encodeErr)
}

func (in *input) metadata(key objectKey) (meta metav1.ObjectMeta, found bool, err error) {
	r, found := in.objects[key]
	if found {
		err = json.Unmarshal(r.Object.Get("metadata").Bytes(), &meta)
	}
	return meta, found, err
}
