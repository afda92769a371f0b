package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/internal/manifest"
)

// hook is a webhook of either kind: a validating one has no field that a mutating one lacks.
type hook struct {
	registrationv1.MutatingWebhook
	role          apis.Role
	kind          string
	configuration string
	injectedCA    bool
}

func (h *hook) source() string {
	return h.kind + "/" + h.configuration + "/" + h.Name
}

// read returns the webhooks in the apiserver's order: mutators first, by the
// name of their configuration, then as listed. Other kinds of object are passed over.
func read(documents []manifest.Document) ([]*hook, error) {
	roles := map[string]apis.Role{"MutatingWebhookConfiguration": apis.Mutator, "ValidatingWebhookConfiguration": apis.Validator}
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
		// An unknown field may be one that narrows the webhook, or a misspelt one.
		var c registrationv1.MutatingWebhookConfiguration
		unknown, err := strictjson.UnmarshalStrict(document.Object.Bytes(), &c)
		if err = errors.Join(append(unknown, err)...); err != nil {
			return nil, fmt.Errorf("%s: %w", document.Source, err)
		}
		injected := slices.ContainsFunc(slices.Collect(maps.Keys(c.Annotations)), func(key string) bool {
			return strings.HasPrefix(key, "cert-manager.io/inject-") || strings.HasSuffix(key, "openshift.io/inject-cabundle")
		})
		for _, webhook := range c.Webhooks {
			h := &hook{MutatingWebhook: webhook, role: roles[kind], kind: kind, configuration: c.Name, injectedCA: injected}
			if seen[h.source()] {
				return nil, fmt.Errorf("%s: %q is in the input twice", document.Source, h.source())
			}
			hooks, seen[h.source()] = append(hooks, h), true
		}
	}
	if len(hooks) == 0 {
		return nil, errors.New("the input holds no webhook of a MutatingWebhookConfiguration or ValidatingWebhookConfiguration")
	}
	slices.SortStableFunc(hooks, func(a, b *hook) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.configuration, b.configuration))
	})
	return hooks, nil
}
