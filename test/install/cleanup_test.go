package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	charts "github.com/admitgate/admitgate/test/internal/release"
)

// awaitNames waits until the names of a cluster-scoped resource's objects that hold a text are just those wanted.
func (s *site) awaitNames(group, resource, text string, want ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		list, err := s.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}).
			List(s.t.Context(), metav1.ListOptions{})
		harness.Check(s.t, err)
		var got []string
		for _, object := range list.Items {
			if strings.Contains(object.GetName(), text) {
				got = append(got, object.GetName())
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the %s are %q, want %q", resource, got, want)
		}
		return nil
	})
}

func (s *site) awaitConfigurations(want ...string) {
	s.t.Helper()
	s.awaitNames("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "", want...)
	s.awaitNames("admissionregistration.k8s.io", "validatingwebhookconfigurations", "", want...)
}

func (s *site) awaitCleanupRights(want ...string) {
	s.t.Helper()
	s.awaitNames("rbac.authorization.k8s.io", "clusterrolebindings", "admitgate:cleanup", want...)
	s.awaitNames("rbac.authorization.k8s.io", "clusterroles", "admitgate:cleanup", want...)
}

// refuse has the apiserver fail an operation on one object, until the result is called. The try must do that operation
// as a dry run.
func (s *site) refuse(group, resource, operation, name string, try func() error) (lift func()) {
	s.t.Helper()
	policy := fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: refusal}, spec: {
  validations: [{expression: "false", message: not now, reason: Forbidden}], matchConstraints: {resourceRules: [
    {apiGroups: [%s], apiVersions: [v1], resources: [%s], operations: [%s], resourceNames: [%q]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: refusal},
 spec: {policyName: refusal, validationActions: [Deny]}}`, group, resource, operation, name)
	s.Objects.Create(s.t, policy).OK(s.t)
	harness.Eventually(s.t, func() error { return harness.Lacks(fmt.Sprint(try()), "not now") })
	return func() { s.Objects.Delete(s.t, policy).OK(s.t) }
}

func (s *site) refuseToDeleteRights(name string) (lift func()) {
	s.t.Helper()
	return s.refuse("rbac.authorization.k8s.io", "clusterrolebindings", "DELETE", name, func() error {
		return s.Client.RbacV1().ClusterRoleBindings().Delete(s.t.Context(), name,
			metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	})
}

func (s *site) refuseStatusOf(backend string) {
	s.t.Helper()
	s.refuse("admitgate.io", "admissionbackends/status", "UPDATE", backend, func() error {
		_, err := s.Backends.Patch(s.t.Context(), backend, types.MergePatchType, []byte("{}"),
			metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		return err
	})
}

func TestARenameAndAnUninstallLeaveNothingStale(t *testing.T) {
	t.Parallel()
	current := charts.Current(t)
	c := cluster.Start(t, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
	s := newSite(t, charts.Install(t, c, "admitgate", current.Chart, "registration.backendSelector=!canary"))
	c.Command("kube-controller-manager", "--kubeconfig="+c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=garbage-collector-controller").Start(t)
	cel := harness.StartBundled(t, "cel")

	// The canary is down throughout, which makes its configurations look as stale as they can.
	canary := charts.Install(t, c, "canary", current.Chart, "crd.install=false", "registration.backendSelector=canary")
	down := canary.Start(harness.GatewayOptions{})
	s.awaitConfigurations("canary")
	down.Kill()

	s.rollGateway(current)
	s.Apply(cel.Manifest("names", patient, noBadNames))
	s.Await("names", "InForce")
	writes := s.keepWriting("names")

	s.upgrade("registration.name=renamed").OK(t)
	// A replica with the old name can still restart, in case the rollout stalls.
	restarted := s.Start(harness.GatewayOptions{Args: []string{"--registration-name=admitgate"}})
	restarted.WaitReady(t)
	restarted.Stop(t)
	next := s.startReplica(current)
	s.Route(s.replica, next)
	// The old configurations stay while a Pod has the old name.
	s.Await("names", "ReplicaBehind")
	s.awaitConfigurations("admitgate", "canary", "renamed")
	// A deletion of the old rights that fails is repeated.
	lift := s.refuseToDeleteRights("admitgate:cleanup:admitgate")
	s.Route(next)
	s.replica.Stop(t)
	s.replica = next
	s.awaitConfigurations("canary", "renamed")
	harness.Eventually(t, func() error { return harness.Lacks(next.Log.String(), "not now") })
	lift()
	s.awaitCleanupRights("admitgate:cleanup:renamed")
	s.Await("names", "InForce", "admitgate/renamed")
	writes.Pass(2)

	s.Helm(t, "rollback", s.Name, "--namespace", s.Namespace).OK(t)
	s.rollGateway(current)
	s.awaitConfigurations("admitgate", "canary")
	s.awaitCleanupRights("admitgate:cleanup:admitgate")
	s.Await("names", "InForce", "admitgate/admitgate")
	writes.Pass(2)
	writes.Stop()

	// A status that cannot be written holds up neither the other statuses nor the deletion of the rights.
	binding := charts.Binding("default", "own")
	s.Apply(cel.Manifest("offer", patient, "offeredTo: {namespaceSelector: {}}", core("configmaps")))
	s.Await("offer", "InForce")
	s.Apply(binding.Manifest("backendName: offer", noBadNames))
	s.AwaitObject(binding, "InForce")
	s.refuseStatusOf("offer")
	s.Helm(t, "uninstall", s.Name, "--namespace", s.Namespace).OK(t)
	s.replica.Stop(t)
	s.Await("names", "GatewayStopped", "uninstalled")
	s.AwaitObject(binding, "GatewayStopped", "uninstalled")
	s.awaitConfigurations("canary")
	s.awaitCleanupRights()
}
