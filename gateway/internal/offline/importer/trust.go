package importer

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

// The annotations by which cert-manager fills in a caBundle.
const (
	injectFromCertificate = "cert-manager.io/inject-ca-from"
	injectFromSecret      = "cert-manager.io/inject-ca-from-secret"
)

// setTrust says where a webhook's CA comes from, and sets that if the input has no caBundle and tells the source.
func setTrust(h *hook, all Objects, r *Result) {
	annotations := h.configuration.Annotations
	injected := slices.ContainsFunc(slices.Collect(maps.Keys(annotations)), func(key string) bool {
		return strings.HasPrefix(key, "cert-manager.io/inject-") ||
			strings.HasSuffix(key, "openshift.io/inject-cabundle")
	})
	hasBundle := len(h.ClientConfig.CABundle) > 0
	source := injectedFrom(annotations, all)
	switch {
	case source != nil && !hasBundle:
		r.Backend.Spec.Webhook.CABundleFrom = source
		r.Note("caBundleFrom is the Secret %s/%s, from which cert-manager injects its CA: "+
			"let the gateway get that (chart: rbac.caBundles)", source.Namespace, source.Name)
	case annotations[injectFromCertificate] != "" && !hasBundle:
		r.Note("its CA comes from the Certificate %s: add that to the input, or set spec.webhook.caBundleFrom to its "+
			"Secret", annotations[injectFromCertificate])
	case injected:
		r.Note("its CA is injected into the configuration, which will not happen to the Backend: " +
			"set spec.webhook.caBundleFrom")
	case hasBundle:
		r.Note("its caBundle is a copy: if that CA rotates, set spec.webhook.caBundleFrom in its place")
	case h.ClientConfig.Service != nil:
		r.Note("it has no caBundle, and no public CA signs for a Service, so something fills that in once it runs: " +
			"set spec.webhook.caBundleFrom to the Secret or ConfigMap with its CA, or import from the cluster")
	default:
		r.Note("it has no caBundle, so its certificate must come from a public CA")
	}
}

// injectedFrom returns the Secret whose ca.crt cert-manager injects, or nil if the input does not tell.
func injectedFrom(annotations map[string]string, all Objects) *apis.BundleSource {
	namespace, name, _ := strings.Cut(annotations[injectFromSecret], "/")
	if reference := annotations[injectFromCertificate]; reference != "" {
		name = ""
		for _, certificate := range all[schema.GroupKind{Group: "cert-manager.io", Kind: "Certificate"}] {
			if certificate.Namespace()+"/"+certificate.Name() == reference {
				namespace = certificate.Namespace()
				name = certificate.Object.Get("spec", "secretName").Text()
			}
		}
	}
	// An install file may still hold a placeholder, such as $(CERTIFICATE_NAME).
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil
	}
	return &apis.BundleSource{Kind: "Secret", Namespace: namespace, Name: name}
}
