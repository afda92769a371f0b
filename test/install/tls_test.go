package install

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// With a folder in place of the mounts, the chart's arguments must give mutual
// TLS to a bundled backend, and a registration with the ConfigMap's CA.
func TestMountedCertificatesWorkAsRendered(t *testing.T) {
	r := install(t, stopped(t).Cluster, "mounted", "crd.install=false", "certificates.mode=serviceCA",
		"backendTLS.enabled=true", "backends.replica-limit.enabled=true")
	t.Cleanup(func() { r.Helm(t, "uninstall", r.name, "--namespace", r.name).OK(t) })
	serving, private, mounts := harness.NewCA(t), harness.NewCA(t), t.TempDir()
	serving.Issue(t, filepath.Join(mounts, "serving"), "mounted.mounted.svc")
	harness.WriteFile(t, filepath.Join(mounts, "serving", "ca.crt"), "") // OpenShift's Secret has none
	private.Issue(t, filepath.Join(mounts, "backend"), "mounted.mounted.svc")
	private.Issue(t, filepath.Join(mounts, "tls"), "mounted-replica-limit.mounted.svc")
	r.kubectl("create", "configmap", "openshift-service-ca.crt", "--namespace", r.name,
		"--from-literal=service-ca.crt="+string(serving.PEM))
	args := func(deployment string) []string {
		rendered := get[appsv1.Deployment](r, "deployment", deployment, "--namespace",
			r.name).Spec.Template.Spec.Containers[0].Args
		for i := range rendered {
			rendered[i] = strings.Replace(rendered[i], "/etc/admitgate", mounts, 1)
		}
		return rendered
	}
	limit := harness.StartBackend(t, harness.Command{
		Path: harness.Binary(t, "cmd/admitgate-backend"), Args: args("mounted-replica-limit"),
	})
	folders := slices.DeleteFunc(args("mounted"), func(arg string) bool { return !strings.Contains(arg, mounts) })
	r.start(append(folders, "--listen", r.serviceAddress())...)
	r.enforce(fmt.Sprintf(`{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: limit},
spec: {%s, grpc: {address: %q, tls: {serverName: mounted-replica-limit.mounted.svc}}}}`, patient, limit.Address))

	// The limit is on the parent, so this needs the chart's right to read it.
	r.kubectl("create", "deployment", "limited", "--image=a")
	r.kubectl("annotate", "deployment", "limited", "admitgate.io/max-replicas=2")
	r.kubectl("scale", "deployment", "limited", "--replicas=2")
	harness.WantRefusal(t, r.Kubectl(t, "scale", "deployment", "limited", "--replicas=3"), "denied the request: limit:",
		"2")
}

func TestAnApiserverShowsItsCertificateAsDocumented(t *testing.T) {
	t.Parallel()
	dir := harness.NewCA(t).Issue(t, t.TempDir(), "apiserver")
	local := strings.NewReplacer("/etc/kubernetes/webhooks", dir, ":443", ":8443")
	files := harness.CodeBlocks(t, "docs/tls.md", "yaml")
	harness.WriteFile(t, filepath.Join(dir, "kubeconfig"), local.Replace(files[1]))
	c := cluster.Start(t, "--admission-control-config-file="+harness.WriteFile(t, filepath.Join(dir, "admission.yaml"),
		local.Replace(files[0])))

	r := install(t, c, "admitgate", "certificates.clientCA.configMap=any", "certificates.clientCA.names={apiserver}")
	r.start("--listen", r.serviceAddress(), "--client-ca-file", filepath.Join(dir, "ca.crt"))
	r.enforce(r.scripted("mutator", "roles: [Mutator], warnings: [seen], "+core("configmaps")),
		r.scripted("validator", no+core("configmaps")))
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "mutator: seen", "validator: refused")

	r.gateway.Kill()
	r.start("--listen", r.serviceAddress(), "--client-ca-file",
		filepath.Join(harness.NewCA(t).Issue(t, t.TempDir()), "ca.crt"))
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "failed calling webhook")
}
