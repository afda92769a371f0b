package check_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var options = check.Options{Simulation: review.Simulation{Namespace: "default"}, Exempt: []string{"kube-system"}}

func run(t *testing.T, input string, backends ...*backend.Backend) *check.Report {
	t.Helper()
	documents, err := manifest.Read("in", strings.NewReader(input))
	harness.Check(t, err)
	report, err := check.Run(t.Context(), backends, documents, options)
	harness.Check(t, err)
	return report
}

func TestTheReport(t *testing.T) {
	report := run(t, `
{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, stringData: {password: hunter2}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}
---
{apiVersion: example.com/v1, kind: Gateway, metadata: {name: edge}}`,
		fake.New("seal", "roles: [Mutator], dedicated: true, rules: [{apiGroups: [''], apiVersions: [v1], "+
			"resources: [secrets], operations: [CREATE]}]",
			fake.Patching(`[{"op":"add","path":"/immutable","value":true}]`)),
		fake.New("prod", "roles: [Validator], namespaceSelector: {matchLabels: {tier: prod}}, help: ask ops",
			fake.Denying("frozen")))
	var text, asJSON bytes.Buffer
	harness.Check(t, report.WriteText(&text))
	harness.Check(t, report.WriteJSON(&asJSON))
	const want = `DENIED (403 Forbidden) CREATE Secret shop/db (in, document 1)
  seal: patched: /immutable
  prod: denied: frozen
    help: ask ops
--- as sent
+++ as mutated
@@ -1,6 +1,7 @@
 apiVersion: v1
 data:
   password: ""
+immutable: true
 kind: Secret
 metadata:
   name: db
DENIED (403 Forbidden) CREATE Namespace shop (in, document 2)
  prod: denied: frozen
    help: ask ops
ALLOWED CREATE Gateway default/edge (in, document 3)
  no backend matches

Note: Each manifest was checked as a CREATE. ` +
		`An apiserver would also run its own validation, and the webhooks and policies outside the gateway.

Note: Gateway.example.com was taken to be the namespaced resource gateways, without defaults. ` +
		`Add its CustomResourceDefinition to the input to be sure.

Note: The Namespace default is not in the input, so it was taken to have no label but its name.

Note: prod needs the Namespace default: add it to the input.

Judged 2 of 3 objects: 2 by prod, 1 by seal.
`
	if diff := cmp.Diff(want, text.String()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if report.Allowed || report.Err() != nil || !json.Valid(asJSON.Bytes()) ||
		strings.Contains(asJSON.String(), "aHVudGVy") {
		t.Errorf("%v: %s", report.Err(), &asJSON)
	}
}

func TestBackendsGetDryRunsOfTheRightResource(t *testing.T) {
	var seen []*backendv1.Request
	run(t, `
{apiVersion: example.com/v1, kind: Mouse, metadata: {name: a}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
 spec: {group: example.com, scope: Cluster, names: {kind: Mouse, plural: mice}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass}
---
`+string(harness.Captured(t, "pod-delete")), fake.New("a", "roles: [Validator]",
		fake.Recording(&seen, fake.Patching(""))))
	var got []string
	for _, request := range seen {
		if got = append(got, request.GetNamespace()+"/"+request.GetResource().GetResource()); !request.GetDryRun() {
			t.Errorf("%s is no dry run", request.GetKind())
		}
	}
	if diff := cmp.Diff([]string{
		"/mice", "/customresourcedefinitions", "default/networkpolicies", "/ingressclasses", "shop/pods",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAMistypedKindDoesNotPassInSilence(t *testing.T) {
	for input, want := range map[string]string{
		"{apiVersion: apps/v1, kind: Deploymnet}": `in: "Deploymnet" is not a kind of apps/v1`,
		"{apiVersion: v1, kind: Deployment}":      `in: "Deployment" is not a kind of v1`,
		"{apiVersion: app/v1, kind: Deployment}":  `in: "Deployment" is not a kind of app/v1`,
		"{apiVersion: apps/v2, kind: Deployment}": `in: "Deployment" is not a kind of apps/v2`,
		"{apiVersion: batch/v1beta1, kind: CronJob}": "Kubernetes 1.25 and later do not serve CronJob in " +
			"batch/v1beta1",
		"{apiVersion: networking.k8s.io/v1, kind: Ingres}": "Ingres.networking.k8s.io was taken to be the namespaced " +
			"resource ingreses",
	} {
		documents, err := manifest.Read("in", strings.NewReader(input))
		harness.Check(t, err)
		if report, err := check.Run(t.Context(), nil, documents, options); err != nil {
			harness.WantText(t, err.Error(), want)
		} else {
			harness.WantText(t, strings.Join(report.Notes, "\n"), want)
		}
	}
	known := run(t, "{apiVersion: networking.k8s.io/v1, kind: Ingress}\n---\n{apiVersion: apiextensions.k8s.io/v1, "+
		"kind: CustomResourceDefinition}")
	if len(known.Notes) != 1 {
		t.Errorf("known kinds have the notes %q", known.Notes)
	}
}

func TestRefusedParamsAreAnErrorWhateverThePolicy(t *testing.T) {
	b := fake.New("trial", "mode: Warn", fake.Denying("no"))
	b.Problem = backend.ErrRefused
	if _, err := check.Run(t.Context(), []*backend.Backend{b}, nil, options); !errors.Is(err, backend.ErrRefused) {
		t.Errorf("got %v", err)
	}
}

func TestABackendThatOnlyConversionWouldReachIsNoted(t *testing.T) {
	b := fake.New("a", "roles: [Validator], rules: [{apiGroups: [autoscaling], apiVersions: [v2], "+
		"resources: [horizontalpodautoscalers], operations: [CREATE]}]", fake.Denying("no"))
	for version, noted := range map[string]bool{"v1": true, "v2": false} {
		notes := strings.Join(run(t, "{apiVersion: autoscaling/"+version+", kind: HorizontalPodAutoscaler}", b).Notes,
			"\n")
		if strings.Contains(notes, "a was not called for horizontalpodautoscalers in "+version) != noted {
			t.Errorf("%s: the notes are %q", version, notes)
		}
	}
}

func TestWhatAClusterExemptsIsNotJudged(t *testing.T) {
	denying := fake.New("all", "roles: [Validator]", fake.Denying("no"))
	watching := fake.New("watch", "roles: [Validator], includeExempt: true, mode: Warn", fake.Denying("no"))
	for input, want := range map[string]struct {
		calls int
		note  string
	}{
		"{apiVersion: v1, kind: Pod, metadata: {namespace: kube-system}}":  {1, "namespace, such as kube-system"},
		"{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}": {1, "namespace, such as kube-system"},
		"{apiVersion: coordination.k8s.io/v1, kind: Lease}":                {0, "all was not called for leases"},

		"{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}": {0, "calls no webhook"},
	} {
		report := run(t, input, denying, watching)
		if calls := report.Items[0].GetCalls(); !report.Allowed || len(calls) != want.calls {
			t.Errorf("%s: got the calls %v", input, calls)
			continue
		}
		harness.WantText(t, strings.Join(report.Notes, "\n"), want.note)
	}
}

func TestAFailClosedFailureIsAnError(t *testing.T) {
	if run(t, "{apiVersion: v1, kind: Pod}", fake.New("a", "", fake.Replying(nil, ""))).Err() == nil {
		t.Error("no error")
	}
}

func TestABackendSeesValuesAsAnApiserverSpellsThem(t *testing.T) {
	var seen []*backendv1.Request
	run(t, `{apiVersion: v1, kind: Pod, metadata: {namespace: a}, spec: {initContainers: null, newer: 1, `+
		`containers: [{resources: {limits: {cpu: 0.5}}}]}}`,
		fake.New("a", "roles: [Validator]", fake.Recording(&seen, fake.Patching(""))))
	harness.WantText(t, string(seen[0].GetObject()),
		`"resources":{"limits":{"cpu":"500m"},"requests":{"cpu":"500m"}}`, `"newer":1`)
}
