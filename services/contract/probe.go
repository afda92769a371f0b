package contract

import (
	"bytes"
	_ "embed"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// probe is a review to put to the backend.
type probe struct {
	name              string
	review            *review.Review
	namespace, parent []byte     // nil for plain ones
	view              *reads.Set // nil for whole objects
	reshaped          bool       // derived from an example or a sample
}

//go:embed samples.yaml
var samplesYAML []byte

// samples returns everyday requests, for a backend that has no examples.
func samples() []probe {
	var probes []probe
	for _, document := range must(manifest.Read("samples", bytes.NewReader(samplesYAML))) {
		probes = append(probes, probe{name: "a sample", review: must(simulation().Review(document.Object))})
	}
	return probes
}

func simulation() *review.Simulation {
	return &review.Simulation{
		Namespace: "default",
		User:      &backendv1.UserInfo{Username: "admitgate-contract", Groups: []string{"system:authenticated"}},
	}
}

// must is for the package's own constants.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func literal(text string) *jsondoc.Value { return must(jsondoc.Parse([]byte(text))) }

func metadata(path ...string) jsondoc.Pointer { return append(jsondoc.Pointer{"metadata"}, path...) }

// vary returns a copy of p, changed.
func (p probe) vary(how string, change func(*review.Review)) probe {
	r := *p.review
	r.Request = proto.CloneOf(r.Request)
	change(&r)
	p.name = p.name + ", " + how
	p.review = &r
	p.reshaped = true
	return p
}

func (p probe) with(how string, object *jsondoc.Value) probe {
	return p.vary(how, func(r *review.Review) { r.Object = object })
}

// shapes returns the other forms in which an apiserver sends the object of p.
func (p probe) shapes() []probe {
	object := p.review.Object
	operation := p.review.Request.GetOperation()
	if object.Get("metadata").Kind() != jsondoc.Object {
		return nil
	}
	shapes := []probe{
		p.with("without labels and annotations",
			object.With(metadata("labels"), nil).With(metadata("annotations"), nil)),
	}
	if p.review.Request.GetSubResource() != "" {
		return shapes
	}
	shapes = append(shapes, p.with("with managed fields withheld",
		object.With(metadata("managedFields"), literal(`[{"manager":"kubectl","operation":"Update"}]`))))
	if operation != backendv1.Operation_OPERATION_CREATE {
		return shapes
	}
	stored := object.With(metadata("uid"), jsondoc.NewString("6f1c1d0e-5a0b-4c57-9d0e-3b6a3c1f7e21")).
		With(metadata("resourceVersion"), jsondoc.NewString("7"))
	return append(shapes,
		p.vary("with generateName and no name", withoutName),
		p.vary("stored and unchanged", func(r *review.Review) { r.SetObjects(stored, stored) }),
		p.vary("stored", func(r *review.Review) { r.SetObjects(nil, stored) }),
		p.vary("with no old object", func(r *review.Review) { r.SetObjects(nil, nil) }),
	)
}

func withoutName(r *review.Review) {
	if !rules.Namespaced(r.Request) {
		r.Request.Namespace = ""
		r.Object = r.Object.With(metadata("labels", corev1.LabelMetadataName), nil)
	}
	r.Object = r.Object.With(metadata("name"), nil).
		With(metadata("generateName"), jsondoc.NewString(r.Request.GetName()+"-"))
	r.Request.Name = ""
}

// prepare returns the request, with what the gateway would read from a cluster.
func (p probe) prepare(include review.Includes) *backendv1.Request {
	request := p.review.Prepare(include, p.view)
	namespace := jsondoc.NewString(request.GetNamespace())
	if include.Has(review.Namespace) && rules.Namespaced(request) {
		request.NamespaceObject = p.namespace
		if len(p.namespace) == 0 {
			request.NamespaceObject = literal(`{"apiVersion":"v1","kind":"Namespace"}`).
				With(metadata("name"), namespace).With(metadata("labels", corev1.LabelMetadataName), namespace).Bytes()
		}
	}
	if include.Has(review.Parent) && request.GetSubResource() != "" {
		partial := literal(`{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata"}`)
		request.Parent = p.parent
		if len(p.parent) == 0 {
			request.Parent = partial.With(metadata("name"), jsondoc.NewString(request.GetName())).
				With(metadata("namespace"), namespace).Bytes()
		} else if given, _ := jsondoc.Parse(p.parent); given.Get("spec") != nil { // that of a followed scale
			request.Parent = partial.With(metadata(), given.Get("metadata")).Bytes()
		}
	}
	return request
}
