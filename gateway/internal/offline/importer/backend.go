package importer

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

// CEL is the name of the bundled backend that evaluates CEL.
const CEL = "cel"

// Policy is what becomes one Backend on a bundled server.
type Policy struct {
	// Name is the start of the Backend's name.
	Name string
	// Bundled names the server, such as CEL.
	Bundled string
	// Params are written as JSON.
	Params any
	// Rules are valid, and say which objects the policy reads. They only decide on the grant SecretData.
	Rules []registrationv1.RuleWithOperations
	// Spec has what the policy's own engine does: its mode, failure policy, selectors and so on.
	Spec apis.Spec
	// SkipsKubeSystem is set if the policy's own engine leaves that namespace out by default, as a Backend does.
	SkipsKubeSystem bool
}

// NewBackend sets r.Backend to a valid Backend for a policy, and notes how its scope differs.
// The name comes from r.Source, so that a second import replaces the first.
func NewBackend(p Policy, options Options, r *Result) error {
	params, err := json.Marshal(p.Params)
	if err != nil {
		return err
	}
	s := p.Spec
	failsClosed := s.Mode == apis.Enforce && s.FailurePolicy != registrationv1.Ignore
	s.Endpoint = bundledEndpoint(p.Bundled, options)
	s.Params = &runtime.RawExtension{Raw: params}
	s.Mode = modes[max(0, slices.Index(modes, s.Mode), slices.Index(modes, options.Mode))]
	s.NamespaceSelector = nilIfEmpty(s.NamespaceSelector)
	s.ObjectSelector = nilIfEmpty(s.ObjectSelector)
	// No other engine judges a subresource that its policy does not name.
	s.Subresources = apis.ExactSubresources
	// A ValidatingAdmissionPolicy has no timeout, and Kyverno's is this one.
	s.Timeout = cmp.Or(s.Timeout, fmt.Sprintf("%ds", nativeTimeout))
	s.Include = append([]apis.Include{apis.ManagedFields}, s.Include...)
	grantSecretData(&s, inAnyVersion(p.Rules), r)
	if p.SkipsKubeSystem {
		chooseEntry(&s, failsClosed, options, r)
	} else {
		keepScope(&s, failsClosed, options, r)
		if !s.IncludeExempt && !selectsExempt(&s) {
			r.Note("it does not see the exempt namespaces, should its selector match one: kube-system, " +
				"kube-node-lease and the gateway's own")
		}
	}
	backend := &apis.AdmissionBackend{
		TypeMeta: metav1.TypeMeta{APIVersion: apis.APIVersion, Kind: apis.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: NameOf(p.Name, r.Source), Annotations: map[string]string{sourceAnnotation: r.Source},
		},
		Spec: s,
	}
	if err := backend.Validate(); err != nil {
		return err
	}
	r.Backend = backend
	return nil
}

// NewException sets r.Exception to a valid exception. Its name starts with the given one.
func NewException(name string, spec apis.ExceptionSpec, r *Result) error {
	exception := &apis.AdmissionException{
		TypeMeta: metav1.TypeMeta{APIVersion: apis.APIVersion, Kind: apis.ExceptionKind},
		ObjectMeta: metav1.ObjectMeta{
			Name: NameOf(name, r.Source), Annotations: map[string]string{sourceAnnotation: r.Source},
		},
		Spec: spec,
	}
	if err := exception.Validate(); err != nil {
		return err
	}
	r.Exception = exception
	return nil
}

// NameOf returns a DNS label from the start of a name and a hash of a Result's Source.
// The hash is longer than a webhook's, since one policy can give many Backends.
func NameOf(name, source string) string {
	sum := sha256.Sum256([]byte(source))
	return fmt.Sprintf("%s-%x", cmp.Or(stemOf(name), "policy"), sum[:6])
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// stemOf returns the start of a name as a part of a DNS label.
func stemOf(name string) string {
	stem := notInLabel.ReplaceAllString(strings.ToLower(name), "-")
	return strings.Trim(stem[:min(len(stem), 40)], "-")
}

// bundledEndpoint returns where a Backend reaches a bundled server.
func bundledEndpoint(name string, options Options) apis.Endpoint {
	if name == CEL && options.CELAddress != "" {
		return apis.Endpoint{GRPC: &apis.GRPC{Address: options.CELAddress, Plaintext: true}}
	}
	return apis.Endpoint{Bundled: name}
}
