package check

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	apiserverNote = "An apiserver would also run its own validation, and the webhooks and policies outside the gateway."
	manifestNote  = "Each manifest was checked as a CREATE. " + apiserverNote
	updateNote    = "A manifest with a stored object was checked as an UPDATE, and any other as a CREATE. " +
		apiserverNote
)

// isReview reports whether a document is an AdmissionReview, or a case with one. An apiserver has made its objects.
func isReview(document *manifest.Document) bool {
	return document.Object.Get("kind").Text() == review.Kind || isCapture(document)
}

// review returns the request that applying a manifest would cause, before any admission.
func (in *input) review(ctx context.Context, document *manifest.Document) (*review.Review, error) {
	if isReview(document) {
		return in.Simulation.Review(document.Object)
	}
	if len(in.Old) == 0 && in.Cluster == nil {
		in.Note(manifestNote)
	} else {
		in.Note(updateNote)
	}
	r, err := in.decode(ctx, document, "")
	if err != nil {
		return nil, err
	}
	old := in.old[keyOf(r.Request)]
	switch {
	case r.Request.GetName() == "":
		return r, nil
	case old != nil:
		if !jsondoc.Equal(old.Get("apiVersion"), r.Object.Get("apiVersion")) {
			in.Gap(fmt.Sprintf("%s has another apiVersion in --old, and was not converted.", document.Source))
		}
		r.SetObjects(r.Object, old)
	case in.Cluster != nil:
		return in.apply(ctx, document.Object, r)
	}
	return r, nil
}

// decode returns the creation of a manifest, with the object as an apiserver decodes it from kubectl apply. The
// manifest is the document, or else its member at a path such as "manifest" or "objects.0".
func (in *input) decode(ctx context.Context, document *manifest.Document, member string) (*review.Review, error) {
	written := document.Object
	if member != "" {
		written = written.Get(strings.Split(member, ".")...)
	}
	written = manifest.WithoutNulls(written)
	r, err := in.Simulation.Review(written)
	if err != nil {
		return nil, err
	}
	kind, err := in.kindOf(ctx, r.Request)
	if err != nil {
		return nil, err
	}
	if err := in.vetKind(kind, r.Request); err != nil {
		return nil, err
	}
	object, err := kind.Normalize(written)
	if err != nil {
		return nil, withLine(document, member, err)
	}
	if path := kind.UnknownField(written); path != nil {
		in.Note(fmt.Sprintf("%s has an unknown field %q. kubectl refuses that, unless the cluster knows the field.",
			document.Source, path))
	}
	if !rules.Namespaced(r.Request) {
		object = object.Set(nil, "metadata", "namespace")
	}
	return in.Simulation.Review(object)
}

// readOld takes in the objects of Options.Old.
func (in *input) readOld(ctx context.Context) error {
	for _, document := range in.Old {
		if document.ConfiguresTool() || document.IsEncrypted() {
			continue
		}
		r, err := in.decode(ctx, &document, "")
		if err != nil {
			return fmt.Errorf("--old: %s: %w", document.Source, err)
		}
		in.old[keyOf(r.Request)] = apiobject.Identify(r.Object)
		in.remember(r)
	}
	return nil
}

// judgeable returns the documents that can be sent to a cluster as they are, and notes the others.
func (in *input) judgeable(documents []manifest.Document) (kept []manifest.Document) {
	for _, document := range documents {
		switch {
		case document.ConfiguresTool():
			in.PassOverToolFile(document.Source)
		case document.IsEncrypted():
			text := document.Source + " is encrypted with SOPS, and was passed over."
			if in.mayCover(document.Object) {
				text += " A Backend may cover it: decrypt it first."
				in.Gap(text)
			}
			in.passOver(document.Source, text)
		default:
			kept = append(kept, document)
		}
	}
	return kept
}

// mayCover reports whether some backend could be called for an object, of which only the type and place are read.
func (in *input) mayCover(object *jsondoc.Value) bool {
	r, err := in.Simulation.Review(object)
	return err != nil || in.coversApply(r.Request)
}

// coversApply reports whether some backend is called for a creation, or for the update that takes its place.
func (in *input) coversApply(creation *backendv1.Request) bool {
	update := proto.CloneOf(creation)
	update.Operation = backendv1.Operation_OPERATION_UPDATE
	return in.covered(creation) || in.covered(update)
}

// beforeMutators returns the review of a manifest as the apiserver's admission plug-ins leave it.
func (in *input) beforeMutators(ctx context.Context, r *review.Review) *review.Review {
	if r.Request.GetOperation() != backendv1.Operation_OPERATION_CREATE || !in.covered(r.Request) {
		return r
	}
	kind := in.kinds[kindName(r.Request)]
	return r.WithObject(kind.Admit(apiobject.WithoutSystemFields(r.Object), in.lookup(ctx)))
}

// readmit returns the review of a manifest that mutators have changed, as the admission plug-ins leave it once more.
func (in *input) readmit(ctx context.Context, document *manifest.Document, r *review.Review) *review.Review {
	if r.Request.GetOperation() != backendv1.Operation_OPERATION_CREATE || isReview(document) {
		return r
	}
	return r.WithObject(in.kinds[kindName(r.Request)].Admit(r.Object, in.lookup(ctx)))
}

// beforeValidators returns a review whose object the mutators have turned into mutated, as validators see it.
func (in *input) beforeValidators(
	ctx context.Context, document *manifest.Document, r *review.Review, mutated *jsondoc.Value,
) *review.Review {
	creates := r.Request.GetOperation() == backendv1.Operation_OPERATION_CREATE
	// An AdmissionReview that was sent to a mutator still lacks what the creation adds, such as the uid.
	isCreated := !creates || r.Object.Get("metadata", "uid") != nil || r.Request.GetSubResource() != ""
	if mutated == nil || isReview(document) && isCreated {
		return r.WithObject(mutated)
	}
	kind, _ := in.kindOf(ctx, r.Request) // Without a usable schema it is that of any custom resource.
	if !jsondoc.Equal(r.Object, mutated) {
		mutated = kind.NormalizeMutated(mutated)
		if creates && !isReview(document) {
			mutated = kind.Admit(mutated, in.lookup(ctx))
		}
	}
	if !creates {
		return r.WithObject(kind.Update(mutated, r.OldObject))
	}
	created := r.WithObject(kind.Create(mutated))
	created.Request = proto.CloneOf(r.Request)
	created.Request.Name = created.Object.Get("metadata", "name").Text()
	return created
}

// NamespacesOf returns the namespaces that some manifests, reviews or captures may be written to.
// The fallback is that of a manifest which names none.
func NamespacesOf(documents []manifest.Document, fallback string) []string {
	namespaces := sets.New[string]()
	for _, document := range documents {
		object := document.Object
		if object.Get("kind") == nil { // a capture
			object = object.Get("manifest")
		}
		namespaces.Insert(cmp.Or(object.Get("request", "namespace").Text(), object.Get("metadata", "namespace").Text(),
			fallback))
	}
	return sets.List(namespaces)
}
