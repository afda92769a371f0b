package fidelity

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

const (
	// namespace is that of testdata/cluster.yaml.
	namespace = "shop"
	// everything names Nodes too, as the gateway exempts them from a wildcard.
	everything = `[{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]}, ` +
		`{apiGroups: ["", certificates.k8s.io, coordination.k8s.io, networking.k8s.io, storage.k8s.io], ` +
		`apiVersions: [v1], resources: [nodes, certificatesigningrequests, leases, ipaddresses, csinodes], ` +
		`operations: [CREATE]}]`
)

var furnish sync.Once

// furnished returns the shared cluster with the objects that its admission plug-ins read, and their manifests.
func furnished(t *testing.T) (*cluster.Cluster, string) {
	t.Helper()
	c := shared.Get(t)
	data, err := os.ReadFile("testdata/cluster.yaml")
	harness.Check(t, err)
	furnish.Do(func() {
		c.Objects.Create(t, string(data)).OK(t)
		probes, err := os.ReadFile("testdata/probes.yaml")
		harness.Check(t, err)
		harness.Eventually(t, func() error {
			result := c.KubectlWith(t, string(probes), "create", "--dry-run=server", "--output=yaml")
			return harness.Lacks(result.Stdout+result.Stderr, "limit-ranger", "priorityClassName: usual", "overhead",
				"storageClassName: fast", "ingressClassName: edge", "public: true")
		})
	})
	return c, string(data)
}

// comparison has the apiserver and check call the same recording mutator and validator.
type comparison struct {
	*cluster.Cluster
	*recorder
	furniture, backends string
}

// asAuthor are kubectl's arguments for the writes that the apiserver shows the recorder.
var asAuthor = []string{"--as=author", "--as-group=system:masters", "--namespace=" + namespace, "--validate=false"}

func newComparison(t *testing.T, patch func(hook string, o object) string) *comparison {
	t.Helper()
	c := &comparison{recorder: startRecorder(t, patch)}
	c.Cluster, c.furniture = furnished(t)
	c.backends = c.backend("check-mutate", "Mutator", everything) + c.backend("check-validate", "Validator", everything)
	register(t, c.Cluster, c.url, c.caBundle, everything, "request.userInfo.username == 'author'",
		"real-mutate", "real-validate")
	c.await(t, func() harness.Result {
		return c.dryRun(t, "create", "{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}}")
	}, "real-mutate", "real-validate")
	return c
}

func (c *comparison) dryRun(t *testing.T, verb, manifests string) harness.Result {
	t.Helper()
	return c.KubectlWith(t, manifests, append([]string{verb, "--dry-run=server"}, asAuthor...)...)
}

func (c *comparison) wantSame(t *testing.T, phase string, atLeast int) {
	t.Helper()
	wantSame(t, phase, atLeast, c.seen("real-"+phase, byKindAndName), c.seen("check-"+phase, byKindAndName))
}

func TestCheckShowsMutatorsAnyManifestAsTheAPIServerDoes(t *testing.T) {
	c := newComparison(t, nil)
	manifests := fromSchemas(t, c.Cluster)
	c.dryRun(t, "apply", stream(manifests)) // Most are refused after the mutators.
	// In one input, these would give the others defaults that the cluster does not have.
	kinds := map[string]bool{"LimitRange": true, "StorageClass": true, "IngressClass": true, "PriorityClass": true}
	var readByPlugins, others []object
	for _, manifest := range manifests {
		if kinds[text(manifest, "kind")] {
			readByPlugins = append(readByPlugins, manifest)
		} else {
			others = append(others, manifest)
		}
	}
	check(t, c.backends, stream(readByPlugins)).OK(t)
	check(t, c.backends, stream(others)+c.furniture).OK(t)
	c.wantSame(t, "mutate", len(manifests)*95/100)
}

func TestCheckShowsValidatorsANewObjectAsTheAPIServerDoes(t *testing.T) {
	for name, mutates := range map[string]bool{"as written": false, "after a mutator": true} {
		t.Run(name, func(t *testing.T) {
			c := newComparison(t, func(hook string, o object) string {
				if !mutates || hook != "real-mutate" && hook != "check-mutate" {
					return ""
				}
				return addSidecar(o)
			})
			manifests := slices.Concat(fromModels(t, "workloads"), fromModels(t, "namespaced"),
				fromModels(t, "clusterScoped"))
			c.dryRun(t, "apply", stream(manifests)).OK(t)
			unnamed := "---\n{apiVersion: v1, kind: Pod, metadata: {generateName: web-}, spec: {" +
				oneContainer + "}}\n"
			c.dryRun(t, "create", unnamed).OK(t)
			// The objects that the plug-ins read come from the cluster in one run, and from the input in the other.
			if mutates {
				check(t, c.backends, stream(manifests)+unnamed, "-n", namespace, "--kubeconfig", c.Kubeconfig).OK(t)
			} else {
				check(t, c.backends, stream(manifests)+unnamed+c.furniture, "-n", namespace).OK(t)
			}
			c.wantSame(t, "mutate", len(manifests)+1)
			c.wantSame(t, "validate", len(manifests)+1)
		})
	}
}

// isFullPod reports whether a manifest is a Pod with the spec that the models of workloads have.
func isFullPod(manifest object) bool {
	return text(manifest, "kind") == "Pod" && text(manifest, "metadata", "labels", "model") != ""
}

// addSidecar returns a patch that adds a container to a Pod or a template, and something to each other object.
func addSidecar(o object) string {
	const sidecar = `{"name": "proxy", "image": "proxy", "args": [], "resources": {"limits": {"cpu": 0.25}},
		"ports": [{"containerPort": 9090}]}`
	for _, path := range []string{"/spec", "/template/spec", "/spec/template/spec"} {
		if _, found, _ := unstructured.NestedFieldNoCopy(o, strings.Split(path[1:]+"/containers", "/")...); found {
			return `[{"op": "add", "path": "` + path + `/containers/-", "value": ` + sidecar + `}]`
		}
	}
	if text(o, "kind") == "Volume" {
		return `[{"op": "add", "path": "/spec/mirrors", "value": [{"zone": "b", "unknown": 1}]}]`
	}
	return `[{"op": "add", "path": "/metadata/finalizers", "value": ["example.com/keep"]}]`
}

func TestCheckShowsAnUpdateAsTheAPIServerDoes(t *testing.T) {
	c := newComparison(t, nil)
	manifests := slices.Concat(fromModels(t, "workloads"), fromModels(t, "namespaced"))
	// A second apply of these would undo what the plug-ins added, which the apiserver refuses.
	manifests = slices.DeleteFunc(manifests, func(manifest object) bool {
		return isFullPod(manifest) || text(manifest, "kind") == "PersistentVolumeClaim"
	})
	for _, manifest := range manifests {
		harness.Check(t, unstructured.SetNestedField(manifest, "updates", "metadata", "namespace"))
	}
	c.KubectlWith(t, stream(manifests), "apply", "--validate=false").OK(t)
	t.Cleanup(func() { c.Objects.Delete(t, stream(manifests)).OK(t) })
	for i, manifest := range manifests {
		path := []string{"metadata", "annotations"}
		if kind := text(manifest, "kind"); i%2 == 0 && text(manifest, "apiVersion") == "apps/v1" {
			path = []string{"spec", "template", "metadata", "annotations"}
		} else if kind == "Volume" && manifest["spec"] != nil {
			path = []string{"spec", "tags"}
		}
		harness.Check(t, unstructured.SetNestedField(manifest, object{"edited": "yes"}, path...))
	}
	// For each patch kubectl would otherwise decode the OpenAPI document again, which is most of this test's CPU.
	c.KubectlWith(t, stream(manifests), "apply", "--dry-run=server", "--validate=false", "--openapi-patch=false",
		"--as=author", "--as-group=system:masters").OK(t)
	check(t, c.backends, stream(manifests), "--kubeconfig", c.Kubeconfig).OK(t)
	c.wantSame(t, "mutate", len(manifests))
	c.wantSame(t, "validate", len(manifests))
}
