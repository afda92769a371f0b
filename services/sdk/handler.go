package sdk

import (
	"bytes"
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Handler is a function together with the requests that it wants.
type Handler struct {
	role  backendv1.Role
	match Match
	// handle returns the changed object, or nil for no change.
	handle func(context.Context, *Request) (Verdict, *edit, error)
	// bytes is the memory that it has declared.
	bytes int
	// check is nil unless it has declared one.
	check func(context.Context) error
	// whyNotReusable is empty unless it has declared a reason.
	whyNotReusable string
}

// edit is an object before and after a mutator.
type edit struct {
	from, to *jsondoc.Value
	// written is a raw mutator's own patch.
	written jsondoc.Patch
}

// Validator judges objects of type T, after every mutator has run. T is a type
// of k8s.io/api, a struct of your own, unstructured.Unstructured or a map.
//
// On DELETE the object is the stored one, or empty if the apiserver sent none.
// On CONNECT it holds the options, such as PodExecOptions. A request of another
// kind than T, such as a Deployment's Scale, fails and never reaches validate.
func Validator[T any](
	match Match, validate func(ctx context.Context, request *Request, object *T) (Verdict, error),
) Handler {
	read := reader[T]()
	return RawValidator(withReadsOf[T](match), func(ctx context.Context, request *Request) (Verdict, error) {
		object, err := read(request)
		if err != nil {
			return Verdict{}, err
		}
		return validate(ctx, request, object)
	})
}

// Defaulter changes objects of type T, which it gets as a [Validator] does.
// Mutate edits the object in place, and the patch holds those edits alone:
// fields that T lacks stay as they are. Edits are dropped on DELETE and beside a denial.
//
// To set an absent field to false, 0 or "", make it a pointer or use [Verdict.WithExplicit].
func Defaulter[T any](
	match Match, mutate func(ctx context.Context, request *Request, object *T) (Verdict, error),
) Handler {
	read := reader[T]()
	handle := func(ctx context.Context, request *Request) (Verdict, *edit, error) {
		object, err := read(request)
		if err != nil {
			return Verdict{}, nil, err
		}
		versions := snapshot(object)
		verdict, err := mutate(ctx, request, object)
		if err != nil || !patchable(request, verdict) {
			return verdict, nil, err
		}
		before, after, err := versions()
		if err != nil || bytes.Equal(before, after) && len(verdict.explicit) == 0 {
			return verdict, nil, err
		}
		change, err := rebase(request.Object, before, after)
		if err == nil && len(verdict.explicit) > 0 {
			change.to, err = writeExplicit(change.to, object, verdict.explicit)
		}
		return verdict, change, err
	}
	return Handler{role: backendv1.Role_ROLE_MUTATOR, match: withReadsOf[T](match), handle: handle}
}

// RawValidator judges requests of any kind, with nothing decoded.
func RawValidator(match Match, validate func(ctx context.Context, request *Request) (Verdict, error)) Handler {
	handle := func(ctx context.Context, request *Request) (Verdict, *edit, error) {
		verdict, err := validate(ctx, request)
		return verdict, nil, err
	}
	return Handler{role: backendv1.Role_ROLE_VALIDATOR, match: match, handle: handle}
}

// RawMutator changes objects of any kind. Mutate returns an RFC 6902 JSON Patch
// against the request's Object, or nil. It is dropped on DELETE and beside a denial.
func RawMutator(
	match Match, mutate func(ctx context.Context, request *Request) (verdict Verdict, patch []byte, err error),
) Handler {
	handle := func(ctx context.Context, request *Request) (Verdict, *edit, error) {
		verdict, patch, err := mutate(ctx, request)
		if err != nil || len(patch) == 0 || !patchable(request, verdict) {
			return verdict, nil, err
		}
		change, err := apply(request.Object, patch)
		return verdict, change, err
	}
	return Handler{role: backendv1.Role_ROLE_MUTATOR, match: match, handle: handle}
}

func patchable(request *Request, verdict Verdict) bool {
	return verdict.allowed && request.Operation != admissionv1.Delete && len(request.Object) > 0
}

// rebase makes in object the change that turned before into after.
func rebase(object, before, after []byte) (*edit, error) {
	var docs [3]*jsondoc.Value
	for i, data := range [][]byte{object, before, after} {
		var err error
		docs[i], err = jsondoc.ParseOptional(data)
		if err != nil {
			return nil, fmt.Errorf("comparing the objects: %w", err)
		}
	}
	return &edit{from: docs[0], to: jsondoc.Rebase(docs[0], docs[1], docs[2])}, nil
}

func apply(object, patch []byte) (*edit, error) {
	from, err := jsondoc.Parse(object)
	if err != nil {
		return nil, fmt.Errorf("reading the object: %w", err)
	}
	operations, err := jsondoc.ParsePatch(patch)
	if err != nil {
		return nil, fmt.Errorf("reading the handler's patch: %w", err)
	}
	to, err := from.Apply(operations)
	if err != nil {
		return nil, fmt.Errorf("applying the handler's patch: %w", err)
	}
	return &edit{from: from, to: to, written: operations}, nil
}
