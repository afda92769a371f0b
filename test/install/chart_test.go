package install

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
	charts "github.com/admitgate/admitgate/test/internal/release"
)

func template(t *testing.T, values string) harness.Result {
	return shared.Get(t).Helm(t, "template", "gate", chart(t), "--namespace=rendered",
		"--set=crd.install=false,"+charts.Image+","+values)
}

// render returns the chart's objects as JSON, by "Kind/name".
func render(t *testing.T, values string) map[string]string {
	return byKindAndName(t, template(t, values).OK(t))
}

func byKindAndName(t *testing.T, manifest string) map[string]string {
	objects := map[string]string{}
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		data, err := yaml.YAMLToJSONStrict([]byte(document))
		harness.Check(t, err)
		var object metav1.PartialObjectMetadata
		harness.Check(t, json.Unmarshal(data, &object))
		key := object.Kind + "/" + object.Name
		if object.Kind != "" && objects[key] != "" {
			t.Errorf("%s is rendered twice", key)
		}
		objects[key] = string(data)
	}
	return objects
}

// variants are values, and what some of the objects must then hold.
var variants = map[string]map[string][]string{
	"networkPolicy.enabled=true,serviceMonitor.enabled=true,backends.cel.replicas=3,backends.cel.headless=true," +
		"gateway.extraArgs={--decision-log=all},pods.labels.a=b,backendTLS.enabled=false," +
		"backends.replica-limit.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true": {
		"Deployment/gate": {
			`"replicas":2`, `"--decision-log=all"`, `"GOMEMLIMIT"`, `=kube-system,kube-node-lease"`, `"a":"b"`,
		},
		"Deployment/gate-cel": {
			`"replicas":3`, `"--plaintext"`, `"seconds":35`, `{"name":"GOMEMLIMIT","value":"204MiB"}`,
			`"limits":{"memory":"256Mi"}`,
		},
		"Service/gate-cel":              {`"clusterIP":"None"`},
		"Deployment/gate-replica-limit": {`"replicas":2`},
		"PodDisruptionBudget/gate":      {`"maxUnavailable":1`},
		"NetworkPolicy/gate-cel": {
			`"from":[{"podSelector":{"matchLabels":{"app.kubernetes.io/component":"gateway"`,
		},
		"ServiceMonitor/gate":      {`"port":"http-metrics"`},
		"PrometheusRule/gate":      {`"alert":"AdmitgateDown"`, "{{ $labels.backend }}"},
		"ConfigMap/gate-dashboard": {`"grafana_dashboard":"1"`},
	},
	"scan.enabled=true,gateway.refusePodCallers=false,pods.nodeSelector.pool=all,pods.tolerations[0].key=all," +
		"pods.labels.all=a,gateway.pods.nodeSelector.role=gate,gateway.pods.labels.own=a,gateway.autoscaled=true," +
		"backendDefaults.pods.nodeSelector.pool=backends,backends.cel.pods.priorityClassName=system-cluster-critical," +
		"scan.pods.nodeSelector.pool=batch,backends.rego.enabled=true,backends.cel.authorizer=true," +
		"backends.rego.lookups[0].apiGroups={apps},backends.rego.lookups[0].resources={deployments}," +
		"backends.cel.streaming=true": {
		"Deployment/gate": {
			`"nodeSelector":{"role":"gate"}`, `"tolerations":[{"key":"all"}]`, `"all":"a"`, `"own":"a"`,
			`"spec":{"selector"`, "--refuse-pod-callers=false", `cel-pods.rendered.svc:9443\",\"streaming\":true`,
		},
		"Deployment/gate-cel": {
			`"nodeSelector":{"pool":"backends"},"priorityClassName":"system-cluster-critical"`,
			`"automountServiceAccountToken":true`,
		},
		"Deployment/gate-pod-security": {`"priorityClassName":"gate"`, `"automountServiceAccountToken":false`},
		"Deployment/gate-rego":         {`"args":["--listen=:9443"`, `"command":["/admitgate-rego"]`},
		"CronJob/gate-scan": {
			`"nodeSelector":{"pool":"batch"},"restartPolicy"`, "--bundled-backend=rego=",
			"--backend-client-secret=gate-backend-client",
		},
		"Role/gate-scan":        {`"resourceNames":["gate-backend-client"],"resources":["secrets"],"verbs":["get"]}]`},
		"ClusterRole/gate:cel":  {`"rules":[{"apiGroups":["authorization.k8s.io"]`},
		"ClusterRole/gate:rego": {`[{"apiGroups":["apps"],"resources":["deployments"],"verbs":["list","watch"]}]`},
	},
	"mesh.provider=istio-ambient,nameOverride=x,networkPolicy.enabled=true": {
		"Deployment/gate-x": {
			`"istio.io/dataplane-mode":"ambient"`, "istio-system", "gate-x-cel-pods.rendered.svc:9000",
			"--owner-cluster-role=gate-x",
		},
		"PeerAuthentication/gate-x": {`"portLevelMtls":{"8443":{"mode":"PERMISSIVE"}}`},
		"NetworkPolicy/gate-x":      {`{"port":15008}`, `"cidr":"169.254.7.127/32"`},
		"NetworkPolicy/gate-x-cel":  {`"169.254.7.127/32"`, `"fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"`},
	},
	"backendTLS.mode=selfManaged,backendTLS.alsoServe=files,fullnameOverride=" + strings.Repeat("a", 49): {},
	"scan.enabled=true,backends.pod-security.enabled=true,networkPolicy.enabled=true,mesh.provider=istio," +
		"registration.backendSelector=track!=canary," +
		"rbac.caBundles[0].kind=ConfigMap,rbac.caBundles[0].name=ca": {
		"Deployment/gate-pod-security": {`"args":["pod-security","--listen=:9000","--plaintext"]`},
		"CronJob/gate-scan": {
			`"--write-reports=gate"`, `"--backend-selector=track!=canary"`, `kube-node-lease,istio-system"`,
			`"sidecar.istio.io/nativeSidecar":"true"`, `"value":"409MiB"`,
		},
		"NetworkPolicy/gate-pod-security": {
			`"app.kubernetes.io/component":"gateway"`, `"app.kubernetes.io/component":"scan"`,
		},
		"AuthorizationPolicy/gate-pod-security": {
			`"principals":["cluster.local/ns/rendered/sa/gate","cluster.local/ns/rendered/sa/gate-scan"]`,
		},
		"RoleBinding/gate:scan-ca-bundles": {`"name":"gate:ca-bundles"`, `"name":"gate-scan"`},
	},
	"scan.enabled=true,mesh.provider=linkerd": {
		"CronJob/gate-scan": {
			`"config.alpha.linkerd.io/proxy-enable-native-sidecar":"true"`, `"linkerd.io/inject":"enabled"`,
		},
		"AuthorizationPolicy/gate-cel-scan": {
			`[{"kind":"ServiceAccount","name":"gate-scan"}]`, `"kind":"Server","name":"gate-cel"`,
		},
	},
	"scan.enabled=true,backendTLS.enabled=true": {
		"CronJob/gate-scan": {
			`"--backend-cert-dir=/etc/admitgate/backend"`, `"mountPath":"/etc/admitgate/backend"`,
			`"secretName":"gate-client-tls"`,
		},
	},
	// An upgrade with --reuse-values brings no value that the last chart lacked.
	"scan=null,mesh.provider=linkerd,networkPolicy.enabled=true": {
		"NetworkPolicy/gate": {`"ports":[{"port":"http-metrics"},{"port":4143}`},
	},
	"scan.enabled=true,scan.schedule=null,scan.deadlineSeconds=null,scan.resources=null": {
		"CronJob/gate-scan": {`"schedule":"17 * * * *"`, `"activeDeadlineSeconds":3000`},
	},
	"mesh.provider=istio,mesh.namespace=mesh,registration.exemptNamespaces=null": {
		"Deployment/gate": {`"--exempt-namespaces=mesh"`},
	},
	"mesh.provider=istio,mesh.revision=stable,serviceMonitor.enabled=true,serviceMonitor.scheme=https," +
		"serviceMonitor.tlsConfig.caFile=/ca.pem": {
		"Deployment/gate-cel": {`"istio.io/rev":"stable"`},
		"ServiceMonitor/gate": {`"scheme":"https","tlsConfig":{"caFile":"/ca.pem"}`},
	},
	"backends.cel.resources.limits.memory=1.5Gi,backends.pod-security.goMemLimit=off": {
		"Deployment/gate-cel":          {`"value":"1228MiB"`},
		"Deployment/gate-pod-security": {`"value":"off"`},
	},
	"mesh.provider=istio": {
		"VirtualService/gate-cel":      {`"hosts":["gate-cel"]`, `"retryOn":"connect-failure,refused-stream"`},
		"Deployment/gate":              {`"--exempt-namespaces=kube-system,kube-node-lease,istio-system"`},
		"PeerAuthentication/gate":      {`"mtls":{"mode":"STRICT"},"portLevelMtls":{"8443":{"mode":"DISABLE"}}`},
		"PeerAuthentication/gate-cel":  {`"mtls":{"mode":"STRICT"},"selector"`},
		"AuthorizationPolicy/gate-cel": {`"principals":["cluster.local/ns/rendered/sa/gate"]`},
		"Service/gate":                 {`"appProtocol":"https","name":"https-webhook"`},
		"Service/gate-cel":             {`"appProtocol":"grpc","name":"grpc"`},
	},
	"mesh.provider=linkerd,certificates.mode=serviceCA,pods.runAsUser=null": {
		"Deployment/gate": {
			`"config.linkerd.io/skip-inbound-ports":"8443"`, `"linkerd.io/inject":"enabled"`,
			`kube-node-lease,linkerd,openshift-service-ca"`, "--ca-bundle-configmap=", `"secretName":"gate-tls"`,
		},
		"Service/gate":                 {`"service.beta.openshift.io/serving-cert-secret-name":"gate-tls"`},
		"Service/gate-cel":             {`"appProtocol":"kubernetes.io/h2c","name":"grpc"`},
		"Server/gate-cel":              {`"proxyProtocol":"gRPC"`},
		"Deployment/gate-cel":          {`"exec":{"command":["/admitgate-backend","probe","127.0.0.1:9000"]}`},
		"AuthorizationPolicy/gate-cel": {`[{"kind":"ServiceAccount","name":"gate"}]`},
	},
	"certificates.mode=files,certificates.issuerRef.name=ca,certificates.clientCA.configMap=apiserver," +
		"backendTLS.enabled=true,backendTLS.issuerRef.name=ca": {
		"Deployment/gate": {
			"--cert-dir=", "--backend-cert-dir=", "--client-ca-file=", `"secretName":"gate-client-tls"`,
			`kube-node-lease,cert-manager"`,
		},
		"Deployment/gate-cel":         {"--tls-client-name=gate.rendered.svc", `"secretName":"gate-cel-tls"`},
		"Service/gate-cel":            {`"appProtocol":"tls","name":"tls-grpc"`},
		"Certificate/gate-tls":        {`"dnsNames":["gate.rendered.svc"]`, "server auth"},
		"Certificate/gate-client-tls": {`"dnsNames":["gate.rendered.svc"]`, "client auth"},
		"Certificate/gate-cel-tls":    {`"dnsNames":["gate-cel.rendered.svc"]`},
	},
}

func TestTheChartRendersWhatTheApiserverAccepts(t *testing.T) {
	r := &release{Cluster: shared.Get(t), t: t}
	r.apply("{apiVersion: v1, kind: Namespace, metadata: {name: rendered, " +
		"labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	harness.WantRefusal(t, r.createFrom(pod("rendered")), "PodSecurity")
	for values, want := range variants {
		objects, manifest := render(t, values), ""
		for name, parts := range want {
			harness.WantText(t, objects[name], parts...)
		}
		for name, object := range objects {
			kind, _, _ := strings.Cut(name, "/")
			if !slices.Contains([]string{
				"ServiceMonitor", "PeerAuthentication", "AuthorizationPolicy", "Server", "VirtualService",
				"Certificate", "PrometheusRule",
			}, kind) {
				manifest += object
			}
			if kind == "Deployment" || kind == "CronJob" {
				manifest += podOf(t, object)
			}
		}
		r.createFrom(manifest).OK(t)
		if first, second := template(t, values), template(t, values); first != second {
			t.Errorf("%s renders differently each time", values)
		}
	}
}

func podOf(t *testing.T, object string) string {
	var d appsv1.Deployment
	harness.Check(t, json.Unmarshal([]byte(object), &d))
	spec := d.Spec.Template.Spec
	if d.Kind == "CronJob" {
		var c batchv1.CronJob
		harness.Check(t, json.Unmarshal([]byte(object), &c))
		spec = c.Spec.JobTemplate.Spec.Template.Spec
	}
	spec.PriorityClassName = "" // a dry run has not created the chart's class
	data, err := json.Marshal(corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: d.ObjectMeta, Spec: spec,
	})
	harness.Check(t, err)
	return string(data)
}

func TestTheDefaultsAreSafe(t *testing.T) {
	objects := render(t, "")
	workloads := slices.DeleteFunc(slices.Sorted(maps.Keys(objects)), func(name string) bool {
		return !strings.HasPrefix(name, "Deployment/") && !strings.HasPrefix(name, "CronJob/")
	})
	if got := strings.Join(workloads, " "); got != "Deployment/gate Deployment/gate-cel Deployment/gate-pod-security" {
		t.Errorf("the workloads are %s", got)
	}
	for _, name := range []string{"gate", "gate-cel", "gate-pod-security"} {
		harness.WantText(t, objects["Deployment/"+name], `"priorityClassName":"gate"`)
	}
	for _, name := range []string{"gate-cel", "gate-pod-security"} {
		harness.WantText(t, objects["NetworkPolicy/"+name], `"policyTypes":["Ingress"]`)
	}
	harness.WantText(t, objects["PriorityClass/gate"], `"value":1000000000`)
	harness.WantText(t, objects["Deployment/gate-cel"], `"automountServiceAccountToken":false`)
	for name, object := range objects {
		if strings.Contains(object, "plaintext") || name == "ClusterRole/gate:cel" {
			t.Errorf("the default values give %s", object)
		}
	}
}

// NetworkPolicies add up, so a rule without peers would open a port that an operator's own policy has closed.
func TestTheDefaultNetworkPoliciesOpenNoPortToEveryone(t *testing.T) {
	for _, values := range []string{"", "scan.enabled=true,mesh.provider=istio-ambient"} {
		for name, object := range render(t, values) {
			if !strings.HasPrefix(name, "NetworkPolicy/") {
				continue
			}
			var policy networkingv1.NetworkPolicy
			harness.Check(t, json.Unmarshal([]byte(object), &policy))
			for _, rule := range policy.Spec.Ingress {
				if len(rule.From) == 0 {
					t.Errorf("with the values %q, %s opens %v to everyone", values, name, rule.Ports)
				}
			}
		}
	}
}

func TestTheGatewayHasANetworkPolicyOnlyOnRequest(t *testing.T) {
	const peer = "[0].ipBlock.cidr=10.0.0.0/24"
	for values, want := range map[string]bool{
		"networkPolicy.enabled=true":                                   true,
		"networkPolicy.webhookFrom" + peer:                             true,
		"networkPolicy.metricsFrom" + peer:                             true,
		"networkPolicy.extraFrom" + peer:                               false,
		"networkPolicy.enabled=false,networkPolicy.webhookFrom" + peer: false,
	} {
		if _, got := render(t, values)["NetworkPolicy/gate"]; got != want {
			t.Errorf("with %s, the gateway has a NetworkPolicy: %t, want %t", values, got, want)
		}
	}
}

func TestTheChartShipsTheCurrentRulesAndDashboard(t *testing.T) {
	for _, name := range []string{"rules.yaml", "dashboard.json"} {
		source, err := os.ReadFile(harness.Path(t, "deploy/monitoring/"+name))
		harness.Check(t, err)
		if shipped, _ := os.ReadFile(chart(t) + "/generated/" + name); string(shipped) != string(source) {
			t.Errorf("the chart's %s is stale: run make generate-monitoring", name)
		}
	}
}

// Whoever may create a namespace could take a network plugin's name, and give a workload a template whose Pods are
// denied. So only a stored Pod on the host's network may exempt the namespace.
func TestANetworkPluginsNamespaceIsExemptOnlyIfOneRunsThere(t *testing.T) {
	c, ctx := shared.Get(t), t.Context()
	meta := metav1.ObjectMeta{Name: "node", Labels: map[string]string{"a": "b"}}
	ordinary := corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}}
	onHost := corev1.PodSpec{Containers: ordinary.Containers, HostNetwork: true}
	// Each namespace has a DaemonSet whose template is on the host's network, and whose status counts a Pod.
	for namespace, stored := range map[string]*corev1.PodSpec{
		"calico-system": &onHost, "cilium": &ordinary, "kube-flannel": nil,
	} {
		_, err := c.Client.CoreV1().Namespaces().Create(ctx,
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
		harness.Check(t, err)
		daemons := c.Client.AppsV1().DaemonSets(namespace)
		daemon, err := daemons.Create(ctx, &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: meta.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: onHost},
		}}, metav1.CreateOptions{})
		harness.Check(t, err)
		daemon.Status.CurrentNumberScheduled = 1
		_, err = daemons.UpdateStatus(ctx, daemon, metav1.UpdateOptions{})
		harness.Check(t, err)
		if stored != nil {
			_, err = c.Client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: *stored},
				metav1.CreateOptions{})
			harness.Check(t, err)
		}
	}
	rendered := c.Helm(t, "template", "gate", chart(t), "--dry-run=server", withoutOpenAPI,
		"--set=crd.install=false,"+charts.Image).OK(t)
	harness.WantText(t, rendered, "--exempt-namespaces=kube-system,kube-node-lease,calico-system\n")
	harness.Check(t, c.Client.CoreV1().Pods("calico-system").Delete(ctx, "node", metav1.DeleteOptions{}))
}

func TestTheChartFitsThePlatforms(t *testing.T) {
	// OpenShift refuses a Pod that names a user outside its namespace's range.
	if all := template(t, "").OK(t); strings.Contains(all, "runAsUser") {
		t.Error("the default values name a user")
	}
	objects := render(t, "gateway.hostNetwork=true,gateway.port=10260,gateway.metricsPort=10261")
	harness.WantText(t, objects["Deployment/gate"], `"hostNetwork":true`, "ClusterFirstWithHostNet", `"maxSurge":0`,
		`"--listen=:10260"`, `"--metrics-listen=:10261"`, `"--api-listen="`, `"containerPort":10261`)
	harness.WantText(t, objects["Deployment/gate-cel"], `"maxSurge":1`)
	(&release{Cluster: shared.Get(t), t: t}).createFrom(strings.ReplaceAll(objects["Deployment/gate"], `"rendered"`,
		`"default"`)).OK(t)
}

func TestTheChartRefusesWrongValues(t *testing.T) {
	for values, want := range map[string]string{
		"replicaCount=3":                                        "replicaCount",
		"mesh.provider=consul":                                  "provider",
		"gateway.port=443":                                      "port",
		"backends.x.enabled=true":                               "backends",
		"mesh.provider=istio,backendTLS.enabled=true":           "not both",
		"certificates.issuerRef.name=ca":                        "certificates.mode=files",
		"certificates.mode=serviceCA,service.managedBy=gateway": "service.managedBy=chart",
		"gateway.hostNetwork=true,mesh.provider=istio":          "no sidecar",
		"scan.read[0].resources={secrets}":                      "apiGroups",
		"mesh.revision=a":                                       "needs mesh.provider=istio",
		"image.repository=":                                     "set image.repository",
		"backends.pod-security.authorizer=true":                 "only cel",
		"backendTLS.mode=files,backendTLS.alsoServe=plaintext":  "needs backendTLS.mode=selfManaged",

		"backendTLS.mode=plaintext,gateway.hostNetwork=true,backends.cel.authorizer=true": "any Pod could use",
	} {
		harness.WantRefusal(t, template(t, values), want)
	}
}
