package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
)

var (
	clusterRoles        = rbacv1.SchemeGroupVersion.WithResource("clusterroles")
	clusterRoleBindings = rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings")
)

// cleanupRole returns the name of the ClusterRole, and of its binding, that the chart makes for a registration name.
// Helm keeps both when that name changes or the release is uninstalled, so that the gateway can still clean up.
func (o *Options) cleanupRole(name string) string {
	return o.Owner + ":cleanup:" + name
}

// Renamed is a webhook configuration that this installation wrote under an earlier registration name.
type Renamed struct {
	Name  string
	phase phase
	uid   types.UID
}

// ListRenamed returns the configurations that this installation has left behind. Without an owner it returns none,
// since two gateways in one namespace could then not be told apart.
func (r *Registration) ListRenamed(ctx context.Context) ([]Renamed, error) {
	if r.Owner == "" {
		return nil, nil
	}
	managed := metav1.ListOptions{LabelSelector: managedByLabel + "=" + manager}
	var renamed []Renamed
	for _, p := range phases {
		list, err := r.configurations[p].Client.List(ctx, managed)
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			if c := kube.Typed[configuration](&list.Items[i]); r.isRenamed(c) {
				renamed = append(renamed, Renamed{Name: c.Name, phase: p, uid: c.UID})
			}
		}
	}
	return renamed, nil
}

// isRenamed reports whether a configuration has another name, belongs to this installation and calls only this
// gateway. That of a second gateway, such as a canary, calls another Service.
func (o *Options) isRenamed(c *configuration) bool {
	callsAnother := func(e entry) bool {
		if service := e.ClientConfig.Service; service != nil {
			return o.URL != "" || service.Namespace != o.Namespace || service.Name != o.Service.Name
		}
		return o.URL == "" || !strings.HasPrefix(*e.ClientConfig.URL, strings.TrimSuffix(o.URL, "/")+"/")
	}
	return c.Name != o.Name && c.Annotations[installationAnnotation] == o.installation() &&
		!slices.ContainsFunc(c.Webhooks, callsAnother)
}

// DeleteRenamed deletes a configuration from ListRenamed.
func (r *Registration) DeleteRenamed(ctx context.Context, c Renamed) error {
	err := r.configurations[c.phase].Client.Delete(ctx, c.Name, *metav1.NewPreconditionDeleteOptions(string(c.uid)))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("the %s %s is left from an earlier registration name, and must be deleted: %w",
			c.phase.kind, c.Name, err)
	}
	r.log.Info("deleted the registration under an earlier name", "kind", c.phase.kind, "name", c.Name)
	return nil
}

// IsUninstalled asks the apiserver whether the owner is gone. It returns false if it cannot tell.
func (r *Registration) IsUninstalled(ctx context.Context) bool {
	if r.Owner == "" {
		return false
	}
	_, err := r.client.Dynamic.Resource(clusterRoles).Get(ctx, r.Owner, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

// DeleteCleanupRights deletes the cleanupRole of a registration name, and its binding. To delete either takes away
// the right to delete the other. So it makes the binding the role's owner, and the garbage collector deletes the role.
func (r *Registration) DeleteCleanupRights(ctx context.Context, registrationName string) error {
	name := r.cleanupRole(registrationName)
	bindings := r.client.Dynamic.Resource(clusterRoleBindings)
	binding, err := bindings.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil // another replica was first, or the chart did not install this gateway
	}
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"ownerReferences":[{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q}]}}`,
		binding.GetAPIVersion(), binding.GetKind(), name, binding.GetUID())
	roles := r.client.Dynamic.Resource(clusterRoles)
	_, err = roles.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return errors.Join(err, bindings.Delete(ctx, name, metav1.DeleteOptions{}))
}
