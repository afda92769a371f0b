package apis

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Endpoint says where a backend is, and how it is trusted.
// +kubebuilder:validation:XValidation:rule="[has(self.bundled), has(self.grpc), has(self.webhook)].exists_one(set, set)",message="set exactly one of bundled, grpc and webhook"
// +kubebuilder:validation:XValidation:rule="!has(self.webhook) || has(self.roles) && size(self.roles) == 1 && has(self.rules) && size(self.rules) > 0",message="a webhook cannot describe itself: set rules, and exactly one of the roles"
type Endpoint struct {
	// bundled names one of this installation's own backends, in place of grpc.
	// +kubebuilder:validation:Enum=cel;env-injector;pod-security;rego;replica-limit
	Bundled string `json:"bundled,omitempty"`
	// grpc is the backend's gRPC server.
	GRPC *GRPC `json:"grpc,omitempty"`
	// webhook is an HTTPS admission webhook, in place of grpc. It needs rules,
	// and exactly one role.
	Webhook *Webhook `json:"webhook,omitempty"`
	// Tenancy is set by Bind, and never stored.
	Tenancy Tenancy `json:"-"`
}

// GRPC is the address of a gRPC backend.
// +kubebuilder:validation:XValidation:rule="!(has(self.plaintext) && self.plaintext && has(self.tls))",message="set plaintext or tls, not both"
type GRPC struct {
	// address is host:port, or unix:///PATH for a backend in the gateway's Pod. In
	// an offer's host, {namespace} stands for the namespace of a binding.
	// +kubebuilder:validation:MaxLength=300
	// +kubebuilder:validation:XValidation:rule="self.matches('^([^/ :]+|[[][0-9a-fA-F:.]+[]]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$') || self.matches('^unix:///[^?#% ]+$')",message="must be host:port, with no scheme, or unix:///PATH"
	Address string `json:"address"`
	// plaintext turns TLS off, for a mesh sidecar or loopback.
	Plaintext bool `json:"plaintext,omitempty"`
	// tls says how the backend's certificate is checked. By default it must be
	// for the address's host.
	TLS *TLS `json:"tls,omitempty"`
	// streaming sends calls over open streams, if the backend supports that. It
	// saves CPU, but a mesh no longer balances and counts the calls one by one.
	Streaming bool `json:"streaming,omitempty"`
	// sharedCalls set to false sends each call alone. By default the validators of a review
	// on one server share a call, if the server supports that and a trial has got through.
	SharedCalls *bool `json:"sharedCalls,omitempty"`
}

// SharesCalls reports whether sharedCalls allows them. g may be nil.
func (g *GRPC) SharesCalls() bool {
	return g == nil || g.SharedCalls == nil || *g.SharedCalls
}

// TLS says which certificate a gRPC backend must have.
// +kubebuilder:validation:XValidation:rule="!(has(self.serverName) && has(self.spiffeID))",message="set serverName or spiffeID, not both"
// +kubebuilder:validation:XValidation:rule="!has(self.issueTo) || !has(self.serverName) && !has(self.spiffeID) && !has(self.caBundle) && !has(self.caBundleFrom)",message="issueTo cannot go with another field of tls"
type TLS struct {
	Trust `json:",inline"`

	// issueTo names an empty Secret, which the gateway fills with a certificate
	// from its own CA. It then accepts only that one, and shows its own.
	IssueTo *SecretName `json:"issueTo,omitempty"`
	// serverName is the DNS name or IP address that the certificate must hold.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^(([A-Za-z0-9]|[{]namespace[}])([A-Za-z0-9.-]|[{]namespace[}])*|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)$`
	ServerName string `json:"serverName,omitempty"`
	// spiffeID is the SPIFFE ID that the certificate must hold, in place of a name.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^spiffe://[a-z0-9._-]+(/([A-Za-z0-9._-]|[{]namespace[}])+)+$`
	SPIFFEID string `json:"spiffeID,omitempty"`
}

// SecretName names a Secret. The gateway must be allowed to get and update it.
type SecretName struct {
	// namespace is the Secret's. In an offer, {namespace} stands for that of a binding.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?|[{]namespace[}])$`
	Namespace string `json:"namespace"`
	// name is the Secret's.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
}

func (s SecretName) String() string {
	return s.Namespace + "/" + s.Name
}

// Trust names the CAs of a backend's certificate. With neither field, they are
// ca.crt in the gateway's --backend-cert-dir for gRPC, or else the system's.
// +kubebuilder:validation:XValidation:rule="!(has(self.caBundle) && has(self.caBundleFrom))",message="set caBundle or caBundleFrom, not both"
type Trust struct {
	// caBundle holds PEM certificates in base64, as in a webhook configuration.
	CABundle []byte `json:"caBundle,omitempty"`
	// caBundleFrom names PEM certificates in the cluster, which are followed as they change.
	CABundleFrom *BundleSource `json:"caBundleFrom,omitempty"`
}

// BundleSource is one key of a ConfigMap or Secret. The gateway must be allowed to get that object.
type BundleSource struct {
	// kind is ConfigMap or Secret.
	// +kubebuilder:validation:Enum=ConfigMap;Secret
	Kind string `json:"kind"`
	// namespace is the object's. The default is the gateway's own.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`
	// name is the object's.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
	// key is the entry that holds the certificates. The default is ca.crt.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
}

// Webhook is an admission webhook, which the gateway calls as the apiserver would.
// +kubebuilder:validation:XValidation:rule="has(self.url) != has(self.service)",message="set exactly one of url and service"
type Webhook struct {
	// url is https://host[:port][/path], with no user, query or fragment.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="isURL(self) && self.matches('^https://[^/?#@ ]+(/[^?#]*)?$')",message="must be https://host[:port][/path], with no user, query or fragment"
	URL string `json:"url,omitempty"`
	// service is the webhook's Service, which is reached as NAME.NAMESPACE.svc.
	Service *Service `json:"service,omitempty"`

	Trust `json:",inline"`

	// admissionReviewVersions are those that the webhook takes. The first is
	// sent, and the default is v1.
	// +kubebuilder:validation:MaxItems=2
	// +kubebuilder:validation:items:Enum=v1;v1beta1
	// +listType=atomic
	AdmissionReviewVersions []string `json:"admissionReviewVersions,omitempty"`
}

// Service is a webhook's Service, as in a webhook configuration.
type Service struct {
	// namespace is the Service's.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// name is the Service's.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// path is the URL's path.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^/`
	Path string `json:"path,omitempty"`
	// port is the Service's port. The default is 443.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
}

// SocketPath returns the path in an address such as unix:///run/policy.sock, and otherwise "".
func SocketPath(address string) string {
	if !socketAddress.MatchString(address) {
		return ""
	}
	return strings.TrimPrefix(address, "unix://")
}

// ReviewVersions are the versions of AdmissionReview that the gateway can send.
func ReviewVersions() []string {
	return []string{"v1", "v1beta1"}
}

// Target returns the URL that a valid Webhook is called at.
func (w *Webhook) Target() *url.URL {
	if s := w.Service; s != nil {
		return &url.URL{
			Scheme: "https", Host: fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, cmp.Or(s.Port, 443)), Path: s.Path,
		}
	}
	target, _ := url.Parse(w.URL)
	return target
}

// serviceHost matches NAME.NAMESPACE, and [POD.]NAME.NAMESPACE.svc.
var serviceHost = regexp.MustCompile(`^(?:([^.]+)\.([^.]+)|(?:[^.]+\.)?([^.]+)\.([^.]+)\.svc)$`)

// Service returns the Service that a valid endpoint's host names, if it names one. After svc the host may have
// cluster.local or clusterDomain, which may be empty. With another domain, it may be outside the cluster.
func (e *Endpoint) Service(clusterDomain string) (service types.NamespacedName, found bool) {
	host := e.Host()
	for _, domain := range []string{"cluster.local", clusterDomain} {
		if name, qualified := strings.CutSuffix(strings.TrimSuffix(host, "."), ".svc."+domain); qualified {
			host = name + ".svc"
			break
		}
	}
	m := serviceHost.FindStringSubmatch(host)
	if m == nil {
		return service, false
	}
	return types.NamespacedName{Name: m[1] + m[3], Namespace: m[2] + m[4]}, true
}

// IssueTo returns the Secret that the gateway fills for the endpoint's server, or nil.
func (e *Endpoint) IssueTo() *SecretName {
	if e.GRPC == nil || e.GRPC.TLS == nil {
		return nil
	}
	return e.GRPC.TLS.IssueTo
}

// Host returns a valid endpoint's host, or "" if it has none.
func (e *Endpoint) Host() (host string) {
	if e.Webhook != nil {
		return e.Webhook.Target().Hostname()
	}
	if e.GRPC != nil && SocketPath(e.GRPC.Address) == "" {
		host, _, _ = net.SplitHostPort(e.GRPC.Address)
	}
	return host
}
