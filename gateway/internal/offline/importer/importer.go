// Package importer turns webhook configurations and admission policies into Backends that do the same.
// The objects of another policy engine plug in as a Format.
package importer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/internal/manifest"
)

const (
	sourceAnnotation = "admitgate.io/imported-from"
	// orderStep leaves room for other Backends between two imported ones.
	orderStep = 10
	// nativeTimeout is the apiserver's default, and reviewSeconds what a review has left of its 30 s, in seconds.
	nativeTimeout, reviewSeconds = 10, 28
)

// Options say how far the Backends may differ from what they replace.
type Options struct {
	// Mode is that of every Backend, unless its policy's binding is milder.
	Mode apis.Mode
	// Shared prefers merged denials and conflict detection to the exact scope of an own entry.
	Shared bool
	// CELAddress is where the Backends of policies reach cel.
	CELAddress string
	// Expires is when the imported exceptions end. Without it they are left out.
	Expires time.Time
	// CompileCEL, if set, returns why cel would refuse some params.
	CompileCEL func(params []byte) error
}

// Result is what became of one webhook, or of a policy with one binding and one param object.
type Result struct {
	// Source names it.
	Source string
	// Backend is nil if it was left out.
	Backend *apis.AdmissionBackend
	// Exception is set in place of Backend, for another engine's exception.
	Exception *apis.AdmissionException
	// Lost is why something that may have an effect was left out.
	Lost error
	// Notes say how the Backend differs.
	Notes []string
}

// Object returns the Backend or the exception, or nil if there is neither.
func (r *Result) Object() metav1.Object {
	switch {
	case r.Backend != nil:
		return r.Backend
	case r.Exception != nil:
		return r.Exception
	}
	return nil
}

// Note adds to the notes.
func (r *Result) Note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Format converts the objects of one policy engine. It returns nothing if the input has none of them.
type Format func(all Objects, options Options) ([]*Result, error)

// Import returns a result for each webhook, in the order in which the apiserver calls them, then those
// for Kubernetes' own policies, and then those of each format.
func Import(documents []manifest.Document, options Options, formats ...Format) ([]*Result, error) {
	trial := apis.AdmissionBackend{
		ObjectMeta: metav1.ObjectMeta{Name: "cel"}, Spec: apis.Spec{Endpoint: bundledEndpoint(CEL, options)},
	}
	if err := trial.Validate(); err != nil {
		return nil, fmt.Errorf("--cel-address: %w", err)
	}
	all := NewObjects(documents)
	hooks, err := readWebhooks(documents)
	if err != nil {
		return nil, err
	}
	policies, err := importPolicies(all, options)
	if err != nil && len(hooks) == 0 {
		return nil, err
	}
	if err != nil {
		// A policy that cannot be read does not hold back the webhooks of an install file.
		policies = []*Result{{Source: "Every admission policy", Lost: err}}
	}
	for _, format := range formats {
		more, err := format(all, options)
		if err != nil {
			return nil, err
		}
		policies = append(policies, more...)
	}
	if len(hooks)+len(policies) == 0 {
		return nil, errors.New("the input holds no webhook of a MutatingWebhookConfiguration or " +
			"ValidatingWebhookConfiguration, and no policy that import knows")
	}
	// A format gives the result for its engine's own webhook, since the imported policies replace that.
	hooks = slices.DeleteFunc(hooks, func(h *hook) bool {
		return slices.ContainsFunc(policies, func(r *Result) bool { return r.Source == h.source() })
	})
	return append(importWebhooks(hooks, all, options), policies...), nil
}
