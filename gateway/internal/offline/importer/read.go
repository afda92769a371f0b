package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/internal/manifest"
)

// hook is a webhook of either kind: a validating one has no field that a mutating one lacks.
type hook struct {
	registrationv1.MutatingWebhook
	role          apis.Role
	kind          string
	configuration *metav1.ObjectMeta
}

func (h *hook) source() string {
	return h.kind + "/" + h.configuration.Name + "/" + h.Name
}

// readWebhooks returns the webhooks in the apiserver's order: mutators first, by the
// name of their configuration, then as listed. Other kinds of object are passed over.
func readWebhooks(documents []manifest.Document) ([]*hook, error) {
	roles := map[string]apis.Role{
		"MutatingWebhookConfiguration": apis.Mutator, "ValidatingWebhookConfiguration": apis.Validator,
	}
	var hooks []*hook
	seen := map[string]bool{}
	for _, document := range documents {
		kind := document.Object.Get("kind").Text()
		if roles[kind] == "" {
			continue
		}
		if version := registrationv1.SchemeGroupVersion.String(); document.Object.Get("apiVersion").Text() != version {
			return nil, fmt.Errorf("%s: expected apiVersion %s, as kubectl get prints it", document.Source, version)
		}
		var c registrationv1.MutatingWebhookConfiguration
		if err := Decode(document, &c); err != nil {
			return nil, err
		}
		for _, webhook := range c.Webhooks {
			h := &hook{MutatingWebhook: webhook, role: roles[kind], kind: kind, configuration: &c.ObjectMeta}
			if seen[h.source()] {
				return nil, fmt.Errorf("%s: %q is in the input twice", document.Source, h.source())
			}
			hooks = append(hooks, h)
			seen[h.source()] = true
		}
	}
	slices.SortStableFunc(hooks, func(a, b *hook) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.configuration.Name, b.configuration.Name))
	})
	return hooks, nil
}

// Decode reads a document into a struct. It refuses an unknown field, which may be a misspelt one, or
// one that changes what is matched.
func Decode(document manifest.Document, into any) error {
	unknown, err := strictjson.UnmarshalStrict(document.Object.Bytes(), into)
	err = errors.Join(append(unknown, err)...)
	if err != nil {
		return fmt.Errorf("%s: %w", document.Source, err)
	}
	return nil
}
