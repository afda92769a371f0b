package mutators

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/admitgate/admitgate/internal/harness"
)

// editor is a webhook that edits a Deployment.
type editor func(*appsv1.Deployment)

func (e editor) Default(_ context.Context, d *appsv1.Deployment) error {
	e(d)
	return nil
}

func adding(name, image string) editor {
	return func(d *appsv1.Deployment) {
		pod := &d.Spec.Template.Spec
		if !slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == name }) {
			pod.Containers = append(pod.Containers, corev1.Container{Name: name, Image: image})
		}
	}
}

func mirrorImages(d *appsv1.Deployment) {
	for i, c := range d.Spec.Template.Spec.Containers {
		d.Spec.Template.Spec.Containers[i].Image = "mirror/" + strings.TrimPrefix(c.Image, "mirror/")
	}
}

// countCall is not idempotent. It also leaves a mark in the container proxy, which another mutator has added.
func countCall(d *appsv1.Deployment) {
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, "calls", d.Annotations["calls"]+"I")
	for i, c := range d.Spec.Template.Spec.Containers {
		if c.Name == "proxy" {
			d.Spec.Template.Spec.Containers[i].WorkingDir = "/marked"
		}
	}
}

// serveEditors returns a function that gives the clientConfig of each editor.
func serveEditors(t *testing.T, editors map[string]editor) (clientConfig func(name string) string) {
	mux := http.NewServeMux()
	for name, e := range editors {
		mux.Handle("/"+name, admission.WithDefaulter[*appsv1.Deployment](scheme.Scheme, e))
	}
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return func(name string) string {
		return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL+"/"+name, base64.StdEncoding.EncodeToString(ca))
	}
}

func webhookMutator(name, clientConfig, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: %s}, "+
		"spec: {webhook: %s, roles: [Mutator], %s, %s, %s}}\n", name, clientConfig, patient, rules, fields)
}

// The last mutator's label selects the proxy's, and the first then mirrors the proxy's image.
func TestCheckReinvokesAsTheApiserverDoes(t *testing.T) {
	w := newWorld(t)
	clientConfig := serveEditors(t, map[string]editor{
		"mirror": mirrorImages, "proxy": adding("proxy", "v1"),
		"label": func(d *appsv1.Deployment) { d.Labels["mesh"] = "here" },
	})
	const again = "mutation: {reinvoke: true}, "
	const want = "mirror/app mirror/v1"
	w.configure(t, webhookMutator("mirror", clientConfig("mirror"), again+"order: 1, dedicated: true")+
		webhookMutator("proxy", clientConfig("proxy"), again+"order: 2, objectSelector: {matchLabels: {mesh: here}}")+
		webhookMutator("label", clientConfig("label"), "order: 3")+
		harness.StartBundled(t, "cel").Manifest("images", patient, `params: {validations: [{name: show,
  matchRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE]}],
  expression: "false", messageExpression: "object.spec.template.spec.containers.map(c, c.image).join(' ')"}]}`), want)

	checked := harness.Command{
		Path: harness.Binary(t, "cmd/admitgate"), Args: []string{"check", "--backends", w.gateway.BackendsFile, "-"},
		Stdin: deployment("checked", "", ""),
	}.Run(t)
	harness.WantText(t, checked.Stdout, want)
}

// The test has a native webhook add a sidecar after the gateway's shared mutators have run.
func TestReinvocationAfterANativeInjector(t *testing.T) {
	w := newWorld(t)
	clientConfig := serveEditors(t, map[string]editor{
		"sidecar": adding("sidecar", "sidecar"), "mirror": mirrorImages, "count": countCall,
		"v1": adding("proxy", "v1"), "v2": adding("proxy", "v2"),
	})
	w.Objects.Create(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
metadata: {name: mesh}, webhooks: [{name: sidecar.example.com, clientConfig: %s, admissionReviewVersions: [v1],
sideEffects: None, timeoutSeconds: 25, %s}]}`, clientConfig("sidecar"), rules)).OK(t)
	defer w.Kubectl(t, "delete", "mutatingwebhookconfiguration", "mesh")
	mutator := func(name, editor, mutation string) string {
		return webhookMutator(name, clientConfig(editor), "mutation: {"+mutation+"}")
	}
	for i, version := range []string{"v1", "v2"} {
		w.configure(t, mutator("a-proxy", version, "reinvoke: true, takeBack: true")+
			mutator("b-mirror", "mirror", "reinvoke: true")+mutator("c-count", "count", ""),
			"image: mirror/"+version, "image: mirror/sidecar")
		applied := w.KubectlWith(t, deployment("meshed", "round: "+version, ""), "apply")
		applied.OK(t)
		// The mutators still share one review, in their order.
		harness.WantText(t, applied.Stderr, "b-mirror: overwrites /spec/template/spec/", "/image, which a-proxy wrote")

		d := w.get(t, "meshed")
		got := d.Annotations["calls"]
		for _, c := range d.Spec.Template.Spec.Containers {
			got += " " + c.Image + c.WorkingDir
		}
		if want := strings.Repeat("I", i+1) + " mirror/app mirror/" + version + "/marked mirror/sidecar"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
