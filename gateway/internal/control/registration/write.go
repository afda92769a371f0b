package registration

import (
	"context"
	"crypto/rand"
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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/dynamic"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/serving/webhook"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// serviceTimeout leaves time for the configurations: a Service passes through other webhooks, which can hang.
const serviceTimeout = 5 * time.Second

// This label is on all that the gateway registers.
const (
	managedByLabel = "app.kubernetes.io/managed-by"
	manager        = "admitgate"
)

// errUndone is the error of an update that has stored nothing, and so brings no event.
var errUndone = errors.New("something, such as a mutating admission policy, undoes the gateway's change")

// Writer writes the registration, for one leader's term.
//
// Its writes are fenced. Each names the resourceVersion that was read before
// HoldsLease said yes, and a later leader changes that version at once, by
// leaderAnnotation. So a leader that wakes from a freeze cannot undo another's work.
type Writer struct {
	*Registration
	Leader     string
	HoldsLease func(context.Context) error
	// CABundle returns the PEM that the entries must hold now.
	CABundle func() ([]byte, error)

	history [2]history // by phase
}

// history is what a Writer remembers of one configuration.
type history struct {
	// token is the probe's, and is new whenever the entries or their CA bundle are.
	token, tokenFor string
	replaced        string   // the resourceVersion that the last write replaced
	kept            []string // the exclusions that were last logged
}

func (w *Writer) historyOf(p phase) *history {
	return &w.history[slices.Index(phases, p)]
}

// Outcome is what one Write found.
type Outcome struct {
	// InSync is set if the configurations agreed with the plan. If they did not, a change of theirs will follow.
	InSync bool
	// Version changes whenever a webhook configuration does.
	Version string
	// ProbeLabels take a probe through the configurations that have entries.
	ProbeLabels map[string]string
	// Suspended are the phases whose configuration has the break-glass annotation.
	Suspended []backendv1.Role
}

// Write makes the cluster agree with a plan, and writes nothing if it does.
func (w *Writer) Write(ctx context.Context, plan *Plan) (Outcome, error) {
	live, err := w.readConfigurations()
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{
		Version:     live[mutating].ResourceVersion + " " + live[validating].ResourceVersion,
		ProbeLabels: map[string]string{},
	}
	registered := w.readRegistered(live)
	if registered.Foreign != nil {
		return outcome, registered.Foreign
	}
	outcome.Suspended = registered.Suspended
	bundle, bundleErr := w.CABundle()
	if bundleErr != nil {
		bundleErr = fmt.Errorf("no CA bundle: %w", bundleErr)
	}
	owner, ownerErr := w.ownerReference()
	if ownerErr == nil {
		err = w.writeService(ctx, owner)
	}
	missing := errors.Join(bundleErr, ownerErr)
	outcome.InSync = missing == nil
	for _, p := range phases {
		if missing != nil && !slices.Contains(outcome.Suspended, p.role) {
			continue
		}
		h := w.historyOf(p)
		wanted := w.wanted(p, live[p], plan, bundle, owner)
		stale := h.replaced != "" && h.replaced == live[p].ResourceVersion
		if !stale && equality.Semantic.DeepEqual(live[p], wanted) {
			if len(wanted.Webhooks) > 0 {
				outcome.ProbeLabels[webhook.ProbeLabel(p.role)] = h.token
			}
			continue
		}
		outcome.InSync = false
		if stale {
			continue
		}
		problem := w.write(ctx, w.configurations[p].Client, wanted)
		if isBehind(problem) {
			break // another installation may have won, and must get both
		}
		if problem == nil {
			h.replaced = live[p].ResourceVersion
		}
		err = errors.Join(err, problem)
	}
	return outcome, errors.Join(missing, err)
}

// wanted returns what a live configuration should become.
func (w *Writer) wanted(
	p phase, live *configuration, plan *Plan, bundle []byte, owner *metav1.OwnerReference,
) *configuration {
	c := &configuration{TypeMeta: p.typeMeta(), ObjectMeta: *live.ObjectMeta.DeepCopy()}
	if metav1.HasAnnotation(c.ObjectMeta, breakGlassAnnotation) {
		return c
	}
	c.Name = w.Name
	c.Webhooks = slices.Clone(plan.entries[p])
	planned := kube.Digest(c.Webhooks)
	h := w.historyOf(p)
	if content := planned + string(bundle); content != h.tokenFor {
		h.token = rand.Text()
		h.tokenFor = content
	}
	if len(c.Webhooks) > 0 {
		c.Webhooks = append(c.Webhooks, w.probeEntry(p, h.token))
	}
	var kept []string
	for i := range c.Webhooks {
		c.Webhooks[i].ClientConfig.CABundle = bundle
		if live.Annotations[digestAnnotation] == planned {
			kept = append(kept, keepAddedTerms(&c.Webhooks[i], live.Webhooks)...)
		}
	}
	if len(kept) > 0 && !slices.Equal(kept, h.kept) {
		w.log.Warn("keeping namespace exclusions that another writer added", "kind", p.kind, "exclusions", kept)
	}
	h.kept = kept
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, digestAnnotation, planned)
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, sharedAnnotation, strings.Join(plan.shared[p], " "))
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, installationAnnotation, w.installation())
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, leaderAnnotation, w.Leader)
	setOwnership(&c.ObjectMeta, owner)
	return c
}

// writeService sets the selector and the port, and leaves the rest to others.
func (w *Writer) writeService(ctx context.Context, owner *metav1.OwnerReference) error {
	if w.service == nil {
		return nil
	}
	live, err := read(w.service)
	if err != nil {
		return fmt.Errorf("the Service: %w", err)
	}
	wanted := live.DeepCopy()
	wanted.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
	wanted.Name = w.Service.Name
	wanted.Spec.Selector = w.Service.Selector
	port := corev1.ServicePort{
		Name: "https-webhook", AppProtocol: new("https"), Protocol: corev1.ProtocolTCP, Port: w.Service.Port,
		TargetPort: intstr.FromInt32(w.Service.TargetPort),
	}
	if i := slices.IndexFunc(live.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Name == port.Name || p.Port == port.Port
	}); i >= 0 {
		port.NodePort = live.Spec.Ports[i].NodePort
		wanted.Spec.Ports[i] = port
	} else {
		wanted.Spec.Ports = append(wanted.Spec.Ports, port)
	}
	setOwnership(&wanted.ObjectMeta, owner)
	if equality.Semantic.DeepEqual(live, wanted) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	// The probe shows whether a Service that differs from this one still works.
	if err := w.write(ctx, w.service.Client, wanted); !isBehind(err) && !errors.Is(err, errUndone) {
		return err
	}
	return nil
}

// ownerReference fails without the owner: what is made then would outlive an uninstall.
func (w *Writer) ownerReference() (*metav1.OwnerReference, error) {
	if w.owner == nil {
		return nil, nil
	}
	role, err := read(w.owner)
	if err == nil && (role.UID == "" || role.DeletionTimestamp != nil) {
		err = errors.New("it is gone")
	}
	if err != nil {
		return nil, fmt.Errorf("the owner, ClusterRole %s: %w", w.Owner, err)
	}
	return &metav1.OwnerReference{
		APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID,
	}, nil
}

func setOwnership(meta *metav1.ObjectMeta, owner *metav1.OwnerReference) {
	metav1.SetMetaDataLabel(meta, managedByLabel, manager)
	if owner != nil && !slices.ContainsFunc(meta.OwnerReferences, func(other metav1.OwnerReference) bool {
		return other.UID == owner.UID
	}) {
		meta.OwnerReferences = append(meta.OwnerReferences, *owner)
	}
}

func (w *Writer) write(ctx context.Context, client dynamic.ResourceInterface, wanted any) error {
	object := toUnstructured(wanted)
	err := w.HoldsLease(ctx)
	if err != nil {
		return err
	}
	var stored *unstructured.Unstructured
	if object.GetResourceVersion() == "" {
		stored, err = client.Create(ctx, object, metav1.CreateOptions{})
	} else {
		stored, err = client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	if stored.GetResourceVersion() == object.GetResourceVersion() {
		return fmt.Errorf("the %s %s: %w", object.GetKind(), object.GetName(), errUndone)
	}
	w.log.Info("registered", "kind", object.GetKind(), "name", object.GetName())
	return nil
}

// isBehind reports whether a write failed since the cache is behind. Its next event brings another try.
func isBehind(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}
