package fidelity

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

const (
	podCreation = `[{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`
	// node takes the Pods of DaemonSets.
	node = `{apiVersion: v1, kind: Node, metadata: {name: worker, labels: {sandbox: "true"}}}`
)

// startGateway has the apiserver send a gateway the requests that meet a condition.
func startGateway(t *testing.T, c *cluster.Cluster, kubeconfig, backends, condition string) *harness.Gateway {
	t.Helper()
	g := harness.StartGateway(t, harness.GatewayOptions{Backends: backends, Args: []string{"--kubeconfig", kubeconfig}})
	register(t, c, "https://"+g.Address, base64.StdEncoding.EncodeToString(g.CA.PEM), everything, condition,
		"mutate", "validate")
	return g
}

// byModel keys the Pods of templates, which are dry runs, or else the real ones.
func byModel(dryRun bool) func(*admissionv1.AdmissionRequest, object) string {
	return func(request *admissionv1.AdmissionRequest, o object) string {
		if *request.DryRun != dryRun {
			return ""
		}
		return text(o, "metadata", "labels", "model")
	}
}

func TestATemplatesPodIsTheOneThatItsControllerCreates(t *testing.T) {
	c, _ := furnished(t)
	r := startRecorder(t, func(hook string, o object) string {
		if hook != "mutate" {
			return ""
		}
		return addSidecar(o)
	})
	startGateway(t, c, c.Kubeconfig,
		r.backend("mutate", "Mutator", podCreation)+
			r.backend("validate", "Validator", podCreation, "podTemplates: Enforce"),
		"request.?namespace.orValue('') == '"+namespace+"'")
	r.await(t, func() harness.Result {
		return c.Objects.DryRun().In(namespace).Create(t,
			"{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {"+oneContainer+"}}")
	}, "mutate", "validate")

	workloads := fromModels(t, "workloads")
	c.Objects.Create(t, node).OK(t)
	c.Kubectl(t, "taint", "node", "worker", "node.kubernetes.io/not-ready-").OK(t)
	c.KubectlWith(t, stream(workloads), "apply", "-n", namespace).OK(t)
	t.Cleanup(func() {
		c.Objects.In(namespace).Delete(t, stream(workloads)+"---\n"+node).OK(t)
	})
	// The controllers' own ReplicaSets and Jobs come later, so the first Pod of each model is that of the workload.
	c.Command("kube-controller-manager", "--kubeconfig="+c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=500", "--kube-api-burst=500",
		"--controllers=deployment,replicaset,statefulset,daemonset,job,cronjob,replicationcontroller").Start(t)
	c.Objects.In(namespace).Create(t, stream(podsOfPodTemplates(workloads))).OK(t)

	harness.Eventually(t, func() error {
		if got := len(r.seen("validate", byModel(false))); got < len(workloads) {
			return fmt.Errorf("%d of %d workloads have a Pod", got, len(workloads))
		}
		return nil
	})
	for _, hook := range []string{"mutate", "validate"} {
		wantSame(t, hook, len(workloads), r.seen(hook, byModel(false)), r.seen(hook, byModel(true)))
	}
}

// podsOfPodTemplates stands in for a controller, since Kubernetes has none for a PodTemplate.
func podsOfPodTemplates(workloads []object) (pods []object) {
	for _, w := range workloads {
		if template, ok := w["template"].(object); ok {
			metadata := maps.Clone(template["metadata"].(object))
			metadata["generateName"] = text(w, "metadata", "name") + "-"
			pods = append(pods, withoutNulls(
				object{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}))
		}
	}
	return pods
}

// withoutNulls does for kubectl create what kubectl apply does by itself.
func withoutNulls(o object) object {
	data, _ := json.Marshal(o)
	value, _ := jsondoc.Parse(data)
	return decode(manifest.WithoutNulls(value).Bytes())
}
