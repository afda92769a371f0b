package importer

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

func importWebhooks(hooks []*hook, all Objects, options Options) []*Result {
	var results, mutators []*Result
	for i, h := range hooks {
		r := &Result{Source: h.source()}
		results = append(results, r)
		switch {
		case strings.HasSuffix(h.Name, "."+apis.Group):
			r.Note("skipped: it is the gateway's own")
		case len(h.Rules) == 0 && h.configuration.UID != "":
			r.Note("skipped: it has no rules")
		case len(h.Rules) == 0:
			r.Lost = fmt.Errorf("it has no rules here, but its controller may add them once it runs. "+
				"Import from the cluster: kubectl get %s %s -o yaml",
				strings.ToLower(h.kind), h.configuration.Name)
		default:
			r.Backend, r.Lost = convertWebhook(h, int32(i+1)*orderStep, options, r)
		}
		if r.Backend == nil {
			continue
		}
		setTrust(h, all, r)
		if h.role == apis.Mutator {
			mutators = append(mutators, r)
		}
	}
	keepOrder(mutators)
	return results
}

func convertWebhook(h *hook, order int32, options Options, r *Result) (*apis.AdmissionBackend, error) {
	if effects := h.SideEffects; effects != nil && *effects != registrationv1.SideEffectClassNone &&
		*effects != registrationv1.SideEffectClassNoneOnDryRun {
		return nil, fmt.Errorf("sideEffects is %q, but the gateway calls backends on dry runs too", *effects)
	}
	webhook, err := endpointOf(h)
	if err != nil {
		return nil, err
	}
	b := &apis.AdmissionBackend{
		TypeMeta:   metav1.TypeMeta{APIVersion: apis.APIVersion, Kind: apis.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: nameOf(h), Annotations: map[string]string{sourceAnnotation: h.source()}},
		Spec: apis.Spec{
			Endpoint:          apis.Endpoint{Webhook: webhook},
			Roles:             []apis.Role{h.role},
			Rules:             h.Rules,
			Order:             order,
			Mode:              options.Mode,
			NamespaceSelector: nilIfEmpty(h.NamespaceSelector),
			ObjectSelector:    nilIfEmpty(h.ObjectSelector),
			MatchConditions:   h.MatchConditions,
			FailurePolicy:     *cmp.Or(h.FailurePolicy, new(registrationv1.Fail)),
			Timeout:           fmt.Sprintf("%ds", *cmp.Or(h.TimeoutSeconds, new(int32(nativeTimeout)))),
			Include:           []apis.Include{apis.ManagedFields},
			Mutation: apis.Mutation{
				Reinvoke: h.ReinvocationPolicy != nil &&
					*h.ReinvocationPolicy == registrationv1.IfNeededReinvocationPolicy,
			},
		},
	}
	if err := b.Validate(); err != nil {
		return nil, err
	}
	grantSecretData(&b.Spec, b.Spec.Overrides().GetRules(), r)
	keepScope(&b.Spec, b.Spec.FailurePolicy == registrationv1.Fail, options, r)
	noteDifferences(h, r)
	return b, nil
}

func endpointOf(h *hook) (*apis.Webhook, error) {
	client := h.ClientConfig
	w := &apis.Webhook{URL: *cmp.Or(client.URL, new("")), Trust: apis.Trust{CABundle: client.CABundle}}
	if s := client.Service; s != nil {
		w.Service = &apis.Service{
			Namespace: s.Namespace, Name: s.Name, Path: *cmp.Or(s.Path, new("")), Port: *cmp.Or(s.Port, new(int32(0))),
		}
	}
	i := slices.IndexFunc(h.AdmissionReviewVersions, func(version string) bool {
		return slices.Contains(apis.ReviewVersions(), version)
	})
	if i < 0 {
		return nil, errors.New("admissionReviewVersions holds neither v1 nor v1beta1")
	}
	w.AdmissionReviewVersions = h.AdmissionReviewVersions[i : i+1]
	return w, nil
}

// nameOf returns a DNS label. Its hash keeps one import from replacing the
// Backend of another webhook of the same name, and so from ending a policy.
func nameOf(h *hook) string {
	sum := sha256.Sum256([]byte(h.source()))
	return fmt.Sprintf("%s-%x", cmp.Or(stemOf(h.Name), "webhook"), sum[:3])
}

// keepOrder makes all mutators dedicated if one is: a dedicated entry runs before or
// after all the shared mutators.
func keepOrder(mutators []*Result) {
	dedicated := slices.ContainsFunc(mutators, func(r *Result) bool { return r.Backend.Spec.IsDedicated() })
	seconds := 0.0
	for _, r := range mutators {
		s := &r.Backend.Spec
		if dedicated && !s.IsDedicated() {
			s.Dedicated = true
			r.Note("it is dedicated because another mutator is, so that they keep their order")
		}
		seconds += s.CallTimeout().Seconds()
		if !dedicated && seconds > reviewSeconds {
			r.Note("the mutators up to this one may take %.0f s, but share about %d s", seconds, reviewSeconds)
		}
	}
}

var meshInjector = regexp.MustCompile(
	`sidecar-injector\.istio\.io|linkerd-proxy-injector|kuma-injector|connect-injector|osm-inject`)

// noteDifferences notes where a Backend cannot behave as its webhook did.
func noteDifferences(h *hook, r *Result) {
	if meshInjector.MatchString(h.Name) {
		r.Note("WARNING: this is a mesh's injector. If the gateway or a backend runs in that mesh, leave it native: " +
			"they would need each other to start, and Pods in exempt namespaces would get no sidecar")
	}
	if h.MatchPolicy != nil && *h.MatchPolicy == registrationv1.Exact {
		r.Note("matchPolicy Exact is not carried over: it also sees writes made through other versions, " +
			"converted to one that its rules name")
	}
	NoteWildcards(h.Rules, r)
}
