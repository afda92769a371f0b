package fidelity

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// recorder is an HTTPS server of webhooks, which the apiserver and the gateway can both call. It keeps what each of
// them is shown.
type recorder struct {
	url, caBundle string
	// patch, if set, gives a webhook's JSON Patch for an object.
	patch func(hook string, object object) string

	mutex    sync.Mutex
	requests map[string][]*admissionv1.AdmissionRequest // by webhook
}

func startRecorder(t *testing.T, patch func(hook string, object object) string) *recorder {
	t.Helper()
	ca := harness.NewCA(t)
	dir := ca.Issue(t, t.TempDir())
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	harness.Check(t, err)
	r := &recorder{
		caBundle: base64.StdEncoding.EncodeToString(ca.PEM), patch: patch,
		requests: map[string][]*admissionv1.AdmissionRequest{},
	}
	server := httptest.NewUnstartedServer(r)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *recorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var review admissionv1.AdmissionReview
	if json.NewDecoder(request.Body).Decode(&review) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	hook := strings.TrimPrefix(request.URL.Path, "/")
	r.mutex.Lock()
	r.requests[hook] = append(r.requests[hook], review.Request)
	r.mutex.Unlock()
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if r.patch != nil {
		if patch := r.patch(hook, decode(review.Request.Object.Raw)); patch != "" {
			review.Response.Patch = []byte(patch)
			review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		}
	}
	review.Request = nil
	_ = json.NewEncoder(w).Encode(review) // The caller reports a reply that is cut off.
}

// seen returns the first request that a webhook has had under each key. It leaves out those with the key "".
func (r *recorder) seen(hook string, key func(*admissionv1.AdmissionRequest, object) string) map[string]shown {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	first := map[string]shown{}
	for _, request := range r.requests[hook] {
		o := decode(request.Object.Raw)
		if k := key(request, o); k != "" && first[k] == nil {
			first[k] = shown{
				"operation": request.Operation, "name": request.Name, "namespace": request.Namespace,
				"resource": request.Resource.String(), "object": o, "oldObject": decode(request.OldObject.Raw),
			}
		}
	}
	return first
}

// backend returns an AdmissionBackend for the webhook of the same name.
func (r *recorder) backend(hook, role, rules string, fields ...string) string {
	return fmt.Sprintf(`---
apiVersion: admitgate.io/v1
kind: AdmissionBackend
metadata: {name: %s}
spec:
  webhook: {url: "%s/%[1]s", caBundle: %[3]s}
  roles: [%s]
  rules: %s
  include: [SecretData]
  %s
`, hook, r.url, r.caBundle, role, rules, strings.Join(append(fields, patient), "\n  "))
}

// register has the apiserver call webhooks until the test ends, for the requests that meet a condition. The last of
// the paths is a validator's, and the others are those of mutators.
func register(t *testing.T, c *cluster.Cluster, url, caBundle, rules, condition string, paths ...string) {
	t.Helper()
	name := strings.ReplaceAll(paths[len(paths)-1], "/", "-")
	var configurations string
	for kind, paths := range map[string][]string{
		"Mutating": paths[:len(paths)-1], "Validating": paths[len(paths)-1:],
	} {
		configurations += fmt.Sprintf("---\napiVersion: admissionregistration.k8s.io/v1\n"+
			"kind: %sWebhookConfiguration\nmetadata: {name: %s}\nwebhooks:\n", kind, name)
		for i, path := range paths {
			configurations += fmt.Sprintf(`- {name: hook%d.example.com, clientConfig: {url: "%s/%s", caBundle: %s}, `+
				`rules: %s, matchConditions: [{name: own, expression: %q}], timeoutSeconds: 30, sideEffects: None, `+
				"admissionReviewVersions: [v1]}\n", i, url, path, caBundle, rules, condition)
		}
	}
	c.Objects.Create(t, configurations).OK(t)
	t.Cleanup(func() { c.Objects.Delete(t, configurations).OK(t) })
}

// await sends a probe until each of the webhooks has had a request, and then forgets all requests.
func (r *recorder) await(t *testing.T, probe func() harness.Result, hooks ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		err := probe().Err()
		r.mutex.Lock()
		defer r.mutex.Unlock()
		for _, hook := range hooks {
			if len(r.requests[hook]) == 0 {
				err = errors.Join(err, fmt.Errorf("%s was not called", hook))
			}
		}
		clear(r.requests)
		return err
	})
}
