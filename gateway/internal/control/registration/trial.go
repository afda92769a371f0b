package registration

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// The errors of Try wrap one of these.
var (
	ErrEntryRefused = errors.New("the apiserver refuses its webhook entry")
	ErrUntried      = errors.New("cannot try its webhook entry")
)

// TrialKey is the same for backends that Try would give the same answer.
func TrialKey(b *backend.Backend) string {
	spec := &b.Config.Spec
	return kube.Digest([]any{b.Rules, spec.MatchConditions, spec.NamespaceSelector, spec.ObjectSelector, spec.IncludeExempt})
}

// Try offers the apiserver a backend's entry, alone and as a dry run: one entry
// that it refuses would stop the whole configuration.
func (r *Registration) Try(ctx context.Context, b *backend.Backend) error {
	if err := fits(b.Rules); err != nil {
		return fmt.Errorf("%w: %w", ErrEntryRefused, err)
	}
	p := validating // the two kinds refuse the same things
	trial := &configuration{TypeMeta: p.typeMeta(), ObjectMeta: metav1.ObjectMeta{Name: r.Name + ".trial"}, Webhooks: []entry{r.dedicatedEntry(p, b, nil)}}
	_, err := r.configurations[p].Client.Create(ctx, toUnstructured(trial), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil {
		var causes []string
		for _, cause := range status.ErrStatus.Details.Causes {
			causes = append(causes, strings.TrimPrefix(cause.Field, "webhooks[0].")+": "+cause.Message)
		}
		return fmt.Errorf("%w: %s", ErrEntryRefused, strings.Join(causes, "; "))
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUntried, err)
	}
	return nil
}
