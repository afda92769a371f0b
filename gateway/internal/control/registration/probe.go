package registration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/serving/webhook"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	probeEntry   = "probe.shared" + dedicatedSuffix
	probeSeconds = 3
)

// ErrUnreachable marks a probe that the apiserver could not deliver.
var ErrUnreachable = errors.New("the apiserver cannot call the gateway")

// probeEntry matches only a Lease in the gateway's namespace that is labelled
// with the token. Each plan has a new token, so a call through this entry shows
// that the apiserver uses that plan. It calls the shared path, which every replica answers.
func (o *Options) probeEntry(p phase, token string) entry {
	leases := &backendv1.Rule{
		ApiGroups: []string{coordinationv1.GroupName}, ApiVersions: []string{"v1"}, Resources: []string{"leases"},
		Operations: []backendv1.Operation{backendv1.Operation_OPERATION_CREATE},
		Scope:      backendv1.Scope_SCOPE_NAMESPACED,
	}
	// Under Ignore the apiserver would keep the cause of a failure to itself.
	e := o.entry(p, probeEntry, p.path, registrationv1.Fail, []*backendv1.Rule{leases}, probeSeconds, nil)
	e.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{o.Namespace}},
	}
	e.MatchConditions = nil
	e.ObjectSelector.MatchLabels = map[string]string{webhook.ProbeLabel(p.role): token}
	return e
}

// Probe creates a Lease as a dry run, with the labels of an Outcome. It returns
// nil if the gateway has answered through each configuration that has entries.
func (r *Registration) Probe(ctx context.Context, labels map[string]string) error {
	if len(labels) == 0 {
		return nil
	}
	result := r.sendProbe(ctx, labels)
	err := result.Error()
	for label := range labels {
		if slices.ContainsFunc(result.Warnings(), func(w utilnet.WarningHeader) bool { return w.Text == label }) {
			continue
		}
		switch {
		case err == nil:
			return errors.New("the probe did not reach the gateway")
		case strings.Contains(err.Error(), fmt.Sprintf("failed calling webhook %q", probeEntry)):
			return fmt.Errorf("%w: %w", ErrUnreachable, err)
		default:
			return fmt.Errorf("cannot send the probe: %w", err)
		}
	}
	return nil
}

// ProbeSources sends a probe through the entries as they are registered, and returns the addresses from which the
// replicas that answered it were called. Any replica may use it.
func (r *Registration) ProbeSources(ctx context.Context) ([]string, error) {
	live, err := r.readConfigurations()
	if err != nil {
		return nil, err
	}
	labels := map[string]string{}
	for _, c := range live {
		for _, e := range c.Webhooks {
			if e.Name == probeEntry && e.ObjectSelector != nil {
				maps.Copy(labels, e.ObjectSelector.MatchLabels)
			}
		}
	}
	if len(labels) == 0 {
		return nil, errors.New("nothing is registered")
	}
	result := r.sendProbe(ctx, labels)
	var sources []string
	for _, warning := range result.Warnings() {
		if source, found := strings.CutPrefix(warning.Text, webhook.ProbeSourcePrefix); found {
			sources = append(sources, source)
		}
	}
	if len(sources) == 0 {
		return nil, cmp.Or(result.Error(), errors.New("no replica has told where the probe came from"))
	}
	return sources, nil
}

func (r *Registration) sendProbe(ctx context.Context, labels map[string]string) rest.Result {
	return r.client.Coordination.RESTClient().Post().Namespace(r.Namespace).Resource("leases").
		Param("dryRun", metav1.DryRunAll).WarningHandler(rest.NoWarnings{}).
		Body(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{GenerateName: "admitgate-probe-", Labels: labels}}).
		Do(ctx)
}
