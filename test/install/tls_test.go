package install

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/admitgate/admitgate/test/harness"
)

// With a folder in place of the mounts, the chart's arguments must give mutual
// TLS to a bundled backend, and a registration with the ConfigMap's CA.
func TestMountedCertificatesWorkAsRendered(t *testing.T) {
	r := install(t, stopped(t).Cluster, "mounted", "crd.install=false", "certificates.mode=serviceCA", "backendTLS.enabled=true")
	t.Cleanup(func() { r.Helm(t, "uninstall", r.name, "--namespace", r.name).OK(t) })
	serving, private, mounts := harness.NewCA(t), harness.NewCA(t), t.TempDir()
	serving.Issue(t, filepath.Join(mounts, "serving"), "mounted.mounted.svc")
	harness.WriteFile(t, filepath.Join(mounts, "serving", "ca.crt"), "") // OpenShift's Secret has none
	private.Issue(t, filepath.Join(mounts, "backend"), "mounted.mounted.svc")
	private.Issue(t, filepath.Join(mounts, "tls"), "mounted-replica-limit.mounted.svc")
	r.kubectl("create", "configmap", "openshift-service-ca.crt", "--namespace", r.name, "--from-literal=service-ca.crt="+string(serving.PEM))
	args := func(deployment string) []string {
		rendered := get[appsv1.Deployment](r, "deployment", deployment, "--namespace", r.name).Spec.Template.Spec.Containers[0].Args
		for i := range rendered {
			rendered[i] = strings.Replace(rendered[i], "/etc/admitgate", mounts, 1)
		}
		return rendered
	}
	limit := harness.StartBackend(t, harness.Command{Path: harness.Binary(t, "cmd/admitgate-backend"), Args: args("mounted-replica-limit")})
	r.start(append(args("mounted")[1:], "--listen", r.serviceAddress())...)
	r.enforce(fmt.Sprintf(`{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: limit},
spec: {%s, grpc: {address: %q, tls: {serverName: mounted-replica-limit.mounted.svc}}}}`, patient, limit.Address))

	// The limit is on the parent, so this needs the chart's right to read it.
	r.kubectl("create", "deployment", "limited", "--image=a")
	r.kubectl("annotate", "deployment", "limited", "admitgate.io/max-replicas=2")
	r.kubectl("scale", "deployment", "limited", "--replicas=2")
	harness.WantRefusal(t, r.Kubectl(t, "scale", "deployment", "limited", "--replicas=3"), "denied the request: limit:", "2")
}
