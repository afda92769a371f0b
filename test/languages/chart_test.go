package languages

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/test/internal/release"
)

func backendChart(t *testing.T) string {
	return harness.Path(t, "deploy/helm/backend")
}

func template(t *testing.T, values string) harness.Result {
	t.Helper()
	return shared.Get(t).Helm(t, "template", "policy", backendChart(t), "--namespace", "rendered", "--set",
		"image.repository=example.com/policy,image.tag=v1,"+values)
}

// objects returns those of a manifest as JSON, by kind and name.
func objects(t *testing.T, manifest string) map[string]*jsondoc.Value {
	t.Helper()
	all := map[string]*jsondoc.Value{}
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		data, err := yaml.YAMLToJSONStrict([]byte(document))
		harness.Check(t, err)
		object := parse(t, data)
		all[object.Get("kind").Text()+"/"+object.Get("metadata", "name").Text()] = object
	}
	return all
}

// chartVariants are values, and what some of the objects must then hold.
var chartVariants = map[string]map[string][]string{
	"replicas=3,headless=true,command={/policy},extraArgs={-v},pods.labels.a=b,pods.runAsUser=1000000," +
		"backend.name=other,backend.spec.params.max=1000000,backendTLS.enabled=false": {
		"Deployment/policy": {
			`"replicas":3`, `"args":["-v","--listen=:9000","--plaintext"]`, `"grpc":{"port":9000}`, `"seconds":35`,
			`"a":"b"`, `"runAsUser":1000000`,
		},
		"Service/policy":             {`"clusterIP":"None"`, `"appProtocol":"grpc"`},
		"PodDisruptionBudget/policy": {`"maxUnavailable":1`},
		"NetworkPolicy/policy":       {`{"kubernetes.io/metadata.name":"admitgate"}},"podSelector"`},
		"AdmissionBackend/other": {
			`"grpc":{"address":"policy.rendered.svc:9000","plaintext":true}`, `"max":1000000`,
			`"operator":"NotIn","values":["rendered"]`,
		},
	},
	"backend.spec.namespaceSelector.matchExpressions[0].key=a," +
		"backend.spec.namespaceSelector.matchExpressions[0].operator=Exists": {
		"AdmissionBackend/policy": {
			`[{"key":"a","operator":"Exists"},{"key":"kubernetes.io/metadata.name"`,
			`{"address":"policy-pods.rendered.svc:9443","tls":{"issueTo":{"name":"policy-issued-tls"`,
		},
		"Service/policy-pods":    {`"clusterIP":"None"`},
		"Role/policy-issued-tls": {`["policy-issued-tls"],"resources":["secrets"],"verbs":["get","update"]`},
	},
	"backendTLS.enabled=true,backendTLS.issuerRef.name=ca,gateway.release=gate,gateway.namespace=infra," +
		"backend.exemptOwnNamespace=false": {
		"Deployment/policy":  {`"--tls-client-name=gate.infra.svc"`, `"tcpSocket"`, `"secretName":"policy-tls"`},
		"Certificate/policy": {`"dnsNames":["policy.rendered.svc"]`, `"secretName":"policy-tls"`},
		"AdmissionBackend/policy": {
			`"spec":{"grpc":{"address":"policy.rendered.svc:9000"},`, `"operator":"NotIn","values":["cert-manager"]`,
		},
	},
	"backendTLS.enabled=true,backendTLS.issuerRef.name=ca,backend.spec.grpc.tls.spiffeID=spiffe://a/b": {
		"Certificate/policy":      {`"uris":["spiffe://a/b"]`},
		"AdmissionBackend/policy": {`"tls":{"spiffeID":"spiffe://a/b"}`},
	},
	"mesh.provider=istio,mesh.revision=canary": {
		"Deployment/policy":         {`"istio.io/rev":"canary"`, `"--plaintext"`},
		"PeerAuthentication/policy": {`"STRICT"`},
		"AuthorizationPolicy/policy": {
			`["cluster.local/ns/admitgate/sa/admitgate","cluster.local/ns/admitgate/sa/admitgate-scan"]`,
		},
		"VirtualService/policy": {`"retryOn":"connect-failure,refused-stream"`, `"exportTo":["admitgate"]`},
	},
	"mesh.provider=istio-ambient,headless=true": {
		"Deployment/policy":          {`"istio.io/dataplane-mode":"ambient"`, `"--plaintext"`},
		"NetworkPolicy/policy":       {`"cidr":"169.254.7.127/32"`},
		"AuthorizationPolicy/policy": {`"cluster.local/ns/admitgate/sa/admitgate"`},
	},
	"mesh.provider=linkerd": {
		"Deployment/policy": {`"linkerd.io/inject":"enabled"`},
		"Service/policy":    {`"kubernetes.io/h2c"`},
		"AuthorizationPolicy/policy-from-admitgate": {
			`{"kind":"ServiceAccount","name":"admitgate","namespace":"admitgate"}`,
		},
		"AuthorizationPolicy/policy-health": {`"kind":"HTTPRoute","name":"policy-health"`},
		"HTTPRoute/policy-health":           {`{"type":"Exact","value":"/grpc.health.v1.Health/Check"}`},
	},
}

func TestTheApiserverAcceptsWhatTheBackendChartRenders(t *testing.T) {
	c := shared.Get(t)
	for module, file := range map[string]string{
		"istio.io/api@v1.32.0":                         "kubernetes/customresourcedefinitions.gen.yaml",
		"github.com/cert-manager/cert-manager@v1.21.3": "deploy/crds/cert-manager.io_certificates.yaml",
	} {
		var downloaded struct{ Dir string }
		harness.Check(t, json.Unmarshal([]byte(shell(t.TempDir(), "go mod download -json "+module).Run(t).OK(t)),
			&downloaded))
		c.Objects.CreateFiles(t, filepath.Join(downloaded.Dir, file))
	}
	gateway(t)
	c.AwaitCRDs(t)
	c.Objects.Create(t, "{apiVersion: v1, kind: Namespace, metadata: {name: rendered, "+
		"labels: {pod-security.kubernetes.io/warn: restricted}}}").OK(t)
	for values, wanted := range chartVariants {
		rendered := objects(t, template(t, values).OK(t))
		for name, parts := range wanted {
			harness.WantText(t, name+string(rendered[name].Bytes()), parts...)
		}
		var manifest []byte
		for _, object := range rendered {
			if !strings.HasPrefix(object.Get("apiVersion").Text(), "policy.linkerd.io/") {
				manifest = object.AppendTo(manifest)
			}
		}
		if result := c.Objects.DryRun().Create(t, string(manifest)); result.Stderr != "" {
			t.Errorf("with %s, the apiserver refuses or warns: %s", values, result.Stderr)
		}
	}
}

// The backend's policies name the gateway's Pods, which another chart makes.
func TestTheBackendChartKnowsTheGatewayAndItsScan(t *testing.T) {
	c := shared.Get(t)
	main := objects(t, c.Helm(t, "template", "gate", release.Chart(t), "--namespace", "infra", "--set",
		"scan.enabled=true,"+release.Image).OK(t))
	const values = "gateway.release=gate,gateway.namespace=infra,"
	meshed := objects(t, template(t, values+"mesh.provider=istio").OK(t))
	var selector metav1.LabelSelector
	harness.Check(t, json.Unmarshal(meshed["NetworkPolicy/policy"].Get("spec", "ingress", "0", "from", "0",
		"podSelector").Bytes(), &selector))
	admitted, err := metav1.LabelSelectorAsSelector(&selector)
	harness.Check(t, err)
	for pod, caller := range map[*jsondoc.Value]bool{
		main["Deployment/gate"].Get("spec", "template"):                          true,
		main["CronJob/gate-scan"].Get("spec", "jobTemplate", "spec", "template"): true,
		main["Deployment/gate-cel"].Get("spec", "template"):                      false,
	} {
		var set labels.Set
		harness.Check(t, json.Unmarshal(pod.Get("metadata", "labels").Bytes(), &set))
		principal := `"cluster.local/ns/infra/sa/` + pod.Get("spec", "serviceAccountName").Text() + `"`
		if admitted.Matches(set) != caller ||
			strings.Contains(string(meshed["AuthorizationPolicy/policy"].Bytes()), principal) != caller {
			t.Errorf("the policies must let in %s if it is a caller, and it is: %v", principal, caller)
		}
	}
}

func TestTheBackendChartRefusesValuesThatCannotWork(t *testing.T) {
	for values, message := range map[string]string{
		"image.tag=":          "image.tag or image.digest",
		"replica=3":           "replica",
		"replicas=0":          "replicas",
		"mesh.provider=other": "provider",
		"mesh.provider=istio,backendTLS.enabled=true": "not both",
		"mesh.provider=istio,headless=true":           "headless cannot",
		"mesh.revision=a":                             "needs mesh.provider=istio",
		"backendTLS.secretName=a":                     "need backendTLS.mode=files",
		"backend.spec.grpc.tls.serverName=a":          "need backendTLS.mode=files",
		"backendTLS.alsoServe=selfManaged":            "just one must be",
		"backend.spec.grpc.plaintext=true":            "the chart sets the endpoint",
	} {
		harness.WantRefusal(t, template(t, values), message)
	}
}

// gateway installs the gateway's chart in the shared cluster, and starts no replica.
func gateway(t *testing.T) *release.Release {
	return release.Install(t, shared.Get(t), "admitgate", release.Chart(t), "backendTLS.enabled=true")
}

func TestTheChartExemptsNoDefaultNamespaceByAccident(t *testing.T) {
	t.Parallel()
	result := shared.Get(t).Helm(t, "template", "policy", backendChart(t), "--set",
		"image.repository=example.com/policy,image.tag=v1")
	harness.WantRefusal(t, result, "would never see the namespace default")
}
