package fidelity

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

// rule returns a Backend with one CEL expression for the creation and update of a resource.
func rule(cel *harness.Backend, resource, expression string, fields ...string) string {
	return cel.Manifest("rule", append(fields, patient, fmt.Sprintf(`params:
  matchConstraints:
    resourceRules: [{apiGroups: ["*"], apiVersions: [v1], resources: [%s], operations: [CREATE, UPDATE]}]
  validations: [{name: rule, expression: %q}]`, resource, expression))...)
}

// workload returns a manifest of a kind in apps/v1 whose Pods have the given spec.
func workload(kind, name, podSpec string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: %s
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {%s}
`, kind, name, podSpec)
}

const (
	oneContainer = "containers: [{name: app, image: app}]"
	bucketKind   = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: buckets.verdicts.example.com}
spec:
  group: verdicts.example.com
  scope: Namespaced
  names: {kind: Bucket, plural: buckets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties: {spec: {type: object, properties: {public: {type: boolean, default: true}}}}
`
	bucket      = "---\n{apiVersion: verdicts.example.com/v1, kind: Bucket, metadata: {name: a}, spec: {%s}}\n"
	notPublic   = "!object.spec.?public.orValue(false)"
	hasCPULimit = "object.spec.containers.all(c, has(c.resources.limits) && 'cpu' in c.resources.limits)"
)

func wantExit(t *testing.T, result harness.Result, code int) {
	t.Helper()
	if result.Code != code {
		t.Errorf("exit code %d, want %d:\n%s%s", result.Code, code, result.Stdout, result.Stderr)
	}
}

func TestCheckGivesTheClustersVerdict(t *testing.T) {
	cel := harness.StartBundled(t, "cel")
	pod := "---\n{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {%s}}\n"
	for name, c := range map[string]struct {
		resource, expression, manifests string
		exit                            int
	}{
		"default replicas": {
			"deployments", "object.spec.replicas <= 10", workload("Deployment", "a", oneContainer), 0,
		},
		"empty priorityClassName": {
			"pods", "has(object.spec.priorityClassName)", fmt.Sprintf(pod, "priorityClassName: '', "+oneContainer), 1,
		},
		"limit without a value": {
			"pods", hasCPULimit, fmt.Sprintf(pod, "containers: [{name: a, resources: {limits: {cpu: }}}]"), 1,
		},
		"default of a CRD": {"buckets", notPublic, fmt.Sprintf(bucket, "") + bucketKind, 1},
		"field that a CRD prunes": {
			"buckets", "has(object.spec.owner)", bucketKind + fmt.Sprintf(bucket, "owner: a"), 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantExit(t, check(t, rule(cel, c.resource, c.expression), c.manifests), c.exit)
		})
	}
}

func TestCheckAndExplainTakeASchemaFromTheCluster(t *testing.T) {
	c := shared.Get(t)
	c.Objects.Apply(t, bucketKind).OK(t)
	c.AwaitCRDs(t)
	backends := rule(harness.StartBundled(t, "cel"), "buckets", notPublic)
	harness.Eventually(t, func() error {
		result := check(t, backends, fmt.Sprintf(bucket, ""), "--kubeconfig", c.Kubeconfig)
		if result.Code != 2 { // Discovery may not have the kind yet.
			wantExit(t, result, 1)
			return nil
		}
		return result.Err()
	})

	g := harness.StartGateway(t,
		harness.GatewayOptions{Backends: backends, Args: []string{"--kubeconfig", c.Kubeconfig}})
	response, err := g.Client.Post("http://"+g.APIAddress+"/v1/explain", "application/yaml",
		strings.NewReader(fmt.Sprintf(bucket, "")))
	harness.Check(t, err)
	defer response.Body.Close()
	explanation, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	harness.WantText(t, string(explanation), `"outcome":"denied"`)
}

func TestCheckAdmitsALabelOnAnOldViolatorWithAZeroValue(t *testing.T) {
	c := shared.Get(t)
	old := workload("Deployment", "violator", "hostNetwork: false, "+oneContainer)
	c.KubectlWith(t, old, "apply").OK(t)
	backends := rule(harness.StartBundled(t, "cel"), "pods", hasCPULimit, "podTemplates: Enforce")
	labelled := old + "metadata: {name: violator, labels: {team: a}}\n"
	wantExit(t, check(t, backends, labelled, "--kubeconfig", c.Kubeconfig), 0)
	wantExit(t, check(t, backends, workload("Deployment", "violator", "hostPID: true, "+oneContainer),
		"--kubeconfig", c.Kubeconfig), 1)
}

const encryptedSecret = `apiVersion: v1
kind: Secret
metadata: {name: db}
data: {password: "ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]"}
sops: {mac: "ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]", version: 3.9.0}
`

func TestCheckPassesOverTheFilesOfOtherTools(t *testing.T) {
	cel := harness.StartBundled(t, "cel")
	dir := t.TempDir()
	for name, text := range map[string]string{
		"policies/rule.yaml":          rule(cel, "deployments", "true"),
		"policies/kustomization.yaml": "resources: [rule.yaml]\n",
		"secrets.yaml":                rule(cel, "secrets, deployments", "true"),
		"apps/web.yaml":               workload("Deployment", "web", oneContainer),
		"apps/db.yaml":                encryptedSecret,
		"apps/kustomization.yaml":     "resources: [web.yaml, db.yaml]\n",
		"apps/.sops.yaml":             "creation_rules: []\n",
	} {
		harness.WriteFile(t, filepath.Join(dir, name), text)
	}
	run := func(args ...string) harness.Result {
		return harness.Command{
			Path: harness.Binary(t, "cmd/admitgate"), Args: append([]string{"check", "apps"}, args...), Dir: dir,
		}.Run(t)
	}
	harness.WantText(t, run("--backends=policies", "--strict").OK(t), "Judged 1 of 1 object: 1 by rule. "+
		"Passed over: apps/.sops.yaml, apps/db.yaml, apps/kustomization.yaml, policies/kustomization.yaml.")

	wantExit(t, run("--backends=secrets.yaml"), 0)
	harness.WantRefusal(t, run("--backends=secrets.yaml", "--strict"), "apps/db.yaml is encrypted with SOPS")
}

func TestCheckPutsABindingInTheGivenNamespace(t *testing.T) {
	backends := harness.StartScripted(t).Manifest("offer", patient, "offeredTo: {namespaceSelector: {}}",
		"rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE]}]") + `---
apiVersion: admitgate.io/v1
kind: NamespacedAdmissionBackend
metadata: {name: own}
spec: {backendName: offer, params: {deny: {message: frozen}}}
`
	result := check(t, backends, workload("Deployment", "web", oneContainer), "-n", "shop")
	wantExit(t, result, 1)
	harness.WantText(t, result.Stdout, "Deployment shop/web", "frozen")
}
