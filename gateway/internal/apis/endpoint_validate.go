package apis

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// These repeat the markers in endpoint.go, for Backends in files. An offer is checked with its {namespace} filled in.
var (
	spiffeID      = regexp.MustCompile(`^spiffe://[a-z0-9._-]+(/[A-Za-z0-9._-]+)+$`)
	serverName    = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9.-]*|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)$`)
	socketAddress = regexp.MustCompile(`^unix:///[^?#% ]+$`)
	webhookURL    = regexp.MustCompile(`^https://[^/?#@ ]+(/[^?#]*)?$`)
)

func (e *Endpoint) validate(path *field.Path) field.ErrorList {
	switch {
	case e.GRPC != nil && e.Webhook != nil:
		return notBoth(path, "grpc", "webhook", true)
	case e.Bundled != "":
		return slices.Concat(optionalOneOf(path.Child("bundled"), e.Bundled, BundledNames()...),
			notBoth(path, "bundled", "grpc", e.GRPC != nil), notBoth(path, "bundled", "webhook", e.Webhook != nil))
	case e.GRPC != nil:
		return e.GRPC.validate(path.Child("grpc"))
	case e.Webhook != nil:
		return e.Webhook.validate(path.Child("webhook"))
	}
	return field.ErrorList{field.Required(path.Child("grpc"), "or else bundled or webhook")}
}

// ValidateWebhook returns what a Spec lacks because a webhook cannot describe itself.
func (s *Spec) ValidateWebhook(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if s.Webhook != nil && len(s.Roles) != 1 {
		errs = append(errs,
			field.Required(path.Child("roles"), "a webhook cannot describe itself: name exactly one role"))
	}
	if s.Webhook != nil && len(s.Rules) == 0 {
		errs = append(errs, field.Required(path.Child("rules"), "a webhook cannot describe itself"))
	}
	return errs
}

func (g *GRPC) validate(path *field.Path) field.ErrorList {
	host, port, _ := net.SplitHostPort(g.Address)
	number, _ := strconv.ParseUint(port, 10, 32)
	socket := SocketPath(g.Address) != ""
	errs := invalidIf(!socket && (host == "" || strings.ContainsAny(host, "/ ") || number == 0 || number > 65535),
		path.Child("address"), g.Address, "must be host:port, with no scheme, or unix:///PATH")
	t := g.TLS
	tlsPath := path.Child("tls")
	if socket && !g.Plaintext && t.identity() == "" {
		errs = append(errs,
			field.Required(tlsPath, "a socket has no host name: set serverName or spiffeID, or else plaintext"))
	}
	if t == nil {
		return errs
	}
	return slices.Concat(errs, t.validate(tlsPath), t.validateIssueTo(tlsPath.Child("issueTo")),
		notBoth(path, "plaintext", "tls", g.Plaintext),
		notBoth(tlsPath, "serverName", "spiffeID", t.ServerName != "" && t.SPIFFEID != ""),
		invalidIf(t.ServerName != "" && !serverName.MatchString(t.ServerName), tlsPath.Child("serverName"),
			t.ServerName, "must be a DNS name or an IP address"),
		invalidIf(t.SPIFFEID != "" && !spiffeID.MatchString(t.SPIFFEID), tlsPath.Child("spiffeID"), t.SPIFFEID,
			"must be spiffe://TRUST-DOMAIN/PATH"))
}

func (t *TLS) validateIssueTo(path *field.Path) field.ErrorList {
	if t.IssueTo == nil {
		return nil
	}
	hasOther := t.ServerName != "" || t.SPIFFEID != "" || len(t.CABundle) > 0 || t.CABundleFrom != nil
	return slices.Concat(
		invalidIf(hasOther, path, field.OmitValueType{}, "cannot go with another field of tls"),
		invalidName(path.Child("name"), t.IssueTo.Name, validation.IsDNS1123Subdomain),
		invalidName(path.Child("namespace"), t.IssueTo.Namespace, validation.IsDNS1123Label))
}

func (t *Trust) validate(path *field.Path) field.ErrorList {
	errs := notBoth(path, "caBundle", "caBundleFrom", len(t.CABundle) > 0 && t.CABundleFrom != nil)
	if _, err := tlsfiles.ParseCertificates(t.CABundle); len(t.CABundle) > 0 && err != nil {
		errs = append(errs, field.Invalid(path.Child("caBundle"), field.OmitValueType{}, err.Error()))
	}
	from := t.CABundleFrom
	path = path.Child("caBundleFrom")
	if from == nil {
		return errs
	}
	return slices.Concat(errs,
		invalidIf(from.Kind != "ConfigMap" && from.Kind != "Secret", path.Child("kind"), from.Kind,
			"must be ConfigMap or Secret"),
		invalidName(path.Child("namespace"), cmp.Or(from.Namespace, "default"), validation.IsDNS1123Label),
		invalidName(path.Child("name"), from.Name, validation.IsDNS1123Subdomain),
		invalidName(path.Child("key"), cmp.Or(from.Key, "ca.crt"), validation.IsConfigMapKey))
}

func (w *Webhook) validate(path *field.Path) field.ErrorList {
	errs := slices.Concat(w.Trust.validate(path), notBoth(path, "url", "service", w.URL != "" && w.Service != nil))
	for i, version := range w.AdmissionReviewVersions {
		if !slices.Contains(ReviewVersions(), version) {
			errs = append(errs, field.NotSupported(path.Child("admissionReviewVersions").Index(i), version,
				ReviewVersions()))
		}
	}
	s := w.Service
	servicePath := path.Child("service")
	if s == nil {
		// The value is left out, since a wrong one may hold a password.
		return append(errs, invalidIf(!webhookURL.MatchString(w.URL) ||
			w.Target() == nil, path.Child("url"), field.OmitValueType{},
			"must be https://host[:port][/path], with no user, query or fragment, unless service is set")...)
	}
	return slices.Concat(errs,
		invalidName(servicePath.Child("namespace"), s.Namespace, validation.IsDNS1123Label),
		invalidName(servicePath.Child("name"), s.Name, validation.IsDNS1123Label),
		invalidIf(s.Path != "" && s.Path[0] != '/', servicePath.Child("path"), s.Path, "must start with /"),
		invalidIf(s.Port < 0 || s.Port > 65535, servicePath.Child("port"), s.Port, "must be from 1 to 65535"))
}

func invalidIf(wrong bool, path *field.Path, value any, problem string) field.ErrorList {
	if !wrong {
		return nil
	}
	return field.ErrorList{field.Invalid(path, value, problem)}
}

func invalidName(path *field.Path, name string, check func(string) []string) field.ErrorList {
	problems := check(name)
	return invalidIf(len(problems) > 0, path, name, strings.Join(problems, "; "))
}

func notBoth(path *field.Path, one, other string, both bool) field.ErrorList {
	return invalidIf(both, path, field.OmitValueType{}, fmt.Sprintf("set %s or %s, not both", one, other))
}
