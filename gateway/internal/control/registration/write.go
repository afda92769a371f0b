package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// ErrNotRead passes once the watches have started. They log what holds them up.
var ErrNotRead = errors.New("it has not been read yet")

// serviceTimeout leaves time for the configurations: a Service passes through other webhooks, which can hang.
const serviceTimeout = 5 * time.Second

// Outcome is what one Reconcile found.
type Outcome struct {
	// Wrote is set if the cluster differed from the plan. The next Reconcile tells more.
	Wrote bool
	// Version changes whenever a webhook configuration does.
	Version string
	// suspended are the phases whose glass is broken.
	suspended []phase
}

// Suspends reports whether a broken glass keeps a backend from being called.
func (o Outcome) Suspends(b *backend.Backend) bool {
	return slices.ContainsFunc(o.suspended, func(p phase) bool { return b.Plays(p.role) })
}

// Reconcile makes the cluster agree with a plan, and writes nothing if it does. Only the leader may call it.
func (r *Registration) Reconcile(ctx context.Context, plan *Plan, caBundle func() ([]byte, error)) (outcome Outcome, err error) {
	bundle, bundleErr := caBundle()
	if bundleErr != nil {
		bundleErr = fmt.Errorf("no CA bundle: %w", bundleErr)
	}
	owner, ownerErr := r.ownerReference()
	if r.service != nil && ownerErr == nil {
		outcome.Wrote, err = r.reconcileService(ctx, owner)
	}
	unready := errors.Join(bundleErr, ownerErr)
	for _, p := range phases {
		live, problem := read[configuration](r.configurations[p])
		outcome.Version += live.ResourceVersion + " "
		_, suspended := live.Annotations[BreakGlass]
		wanted := live.DeepCopy()
		switch {
		case suspended:
			wanted.Webhooks, outcome.suspended = nil, append(outcome.suspended, p)
		case problem == nil && unready == nil:
			r.fill(wanted, p, plan, bundle, owner)
		}
		if problem == nil && !equality.Semantic.DeepEqual(live, wanted) {
			outcome.Wrote, problem = true, r.write(ctx, r.configurations[p], wanted)
		}
		err = errors.Join(err, problem)
	}
	return outcome, errors.Join(unready, err)
}

func (r *Registration) fill(c *configuration, p phase, plan *Plan, bundle []byte, owner *metav1.OwnerReference) {
	entries := slices.Clone(plan.entries[p])
	planned := digest(entries)
	var kept []string
	for i := range entries {
		entries[i].ClientConfig.CABundle = bundle
		if c.Annotations[digestAnnotation] == planned {
			kept = append(kept, keepAddedTerms(&entries[i], c.Webhooks)...)
		}
	}
	if len(kept) > 0 && !slices.Equal(kept, r.kept[p]) {
		r.log.Warn("keeping namespace exclusions that another writer added", "kind", p.kind, "exclusions", kept)
	}
	r.kept[p] = kept
	c.TypeMeta, c.Name, c.Webhooks = p.typeMeta(), r.Name, entries
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, digestAnnotation, planned)
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, sharedAnnotation, strings.Join(plan.shared[p], " "))
	claim(&c.ObjectMeta, owner)
}

// keepAddedTerms accepts, and returns, the exclusions that another controller has
// added to a namespaceSelector, as AKS does. To remove them would start an endless fight.
func keepAddedTerms(e *entry, live []entry) (kept []string) {
	i := slices.IndexFunc(live, func(other entry) bool { return other.Name == e.Name })
	if i < 0 || live[i].NamespaceSelector == nil {
		return nil
	}
	var accepted []metav1.LabelSelectorRequirement
	for _, term := range live[i].NamespaceSelector.MatchExpressions {
		if holds(e.NamespaceSelector.MatchExpressions, term) {
			accepted = append(accepted, term)
		} else if excludesSome(term) {
			accepted, kept = append(accepted, term), append(kept, fmt.Sprint(e.Name, ": ", term.Key, " ", term.Operator, " ", term.Values))
		}
	}
	for _, ours := range e.NamespaceSelector.MatchExpressions {
		if !holds(accepted, ours) {
			return nil
		}
	}
	e.NamespaceSelector = &metav1.LabelSelector{MatchLabels: e.NamespaceSelector.MatchLabels, MatchExpressions: accepted}
	return kept
}

// excludesSome reports whether a term leaves out only namespaces that are marked for it. All have the name label.
func excludesSome(term metav1.LabelSelectorRequirement) bool {
	return term.Operator == metav1.LabelSelectorOpNotIn || term.Operator == metav1.LabelSelectorOpDoesNotExist && term.Key != corev1.LabelMetadataName
}

func holds(all []metav1.LabelSelectorRequirement, term metav1.LabelSelectorRequirement) bool {
	return slices.ContainsFunc(all, func(other metav1.LabelSelectorRequirement) bool { return equality.Semantic.DeepEqual(other, term) })
}

// reconcileService sets the selector and the port, and leaves the rest to others.
func (r *Registration) reconcileService(ctx context.Context, owner *metav1.OwnerReference) (wrote bool, err error) {
	live, err := read[corev1.Service](r.service)
	if err != nil {
		return false, fmt.Errorf("the Service: %w", err)
	}
	wanted := live.DeepCopy()
	wanted.APIVersion, wanted.Kind, wanted.Name, wanted.Spec.Selector = "v1", "Service", r.Service.Name, r.Service.Selector
	port := corev1.ServicePort{
		Name: "https-webhook", AppProtocol: new("https"), Protocol: corev1.ProtocolTCP, Port: r.Service.Port, TargetPort: intstr.FromInt32(r.Service.TargetPort),
	}
	if i := slices.IndexFunc(live.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port.Name || p.Port == port.Port }); i >= 0 {
		port.NodePort = live.Spec.Ports[i].NodePort
		wanted.Spec.Ports[i] = port
	} else {
		wanted.Spec.Ports = append(wanted.Spec.Ports, port)
	}
	if claim(&wanted.ObjectMeta, owner); equality.Semantic.DeepEqual(live, wanted) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	return true, r.write(ctx, r.service, wanted)
}

// ownerReference fails without the owner: what is made then would outlive an uninstall.
func (r *Registration) ownerReference() (*metav1.OwnerReference, error) {
	if r.owner == nil {
		return nil, nil
	}
	role, err := read[rbacv1.ClusterRole](r.owner)
	if err == nil && (role.UID == "" || role.DeletionTimestamp != nil) {
		err = errors.New("it is gone")
	}
	if err != nil {
		return nil, fmt.Errorf("the owner, ClusterRole %s: %w", r.Owner, err)
	}
	return &metav1.OwnerReference{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID}, nil
}

func claim(meta *metav1.ObjectMeta, owner *metav1.OwnerReference) {
	metav1.SetMetaDataLabel(meta, "app.kubernetes.io/managed-by", "admitgate")
	if owner != nil && !slices.ContainsFunc(meta.OwnerReferences, func(other metav1.OwnerReference) bool { return other.UID == owner.UID }) {
		meta.OwnerReferences = append(meta.OwnerReferences, *owner)
	}
}

func (r *Registration) write(ctx context.Context, client *kube.Objects, wanted any) error {
	object, err := toUnstructured(wanted)
	switch {
	case err != nil:
	case object.GetResourceVersion() == "":
		_, err = client.Create(ctx, object, metav1.CreateOptions{})
	default:
		_, err = client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		r.log.Info("registered", "kind", object.GetKind(), "name", object.GetName())
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil // the cache is behind, and its next event brings another try
	}
	return err
}
