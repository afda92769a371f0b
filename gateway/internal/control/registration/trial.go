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
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
)

// The errors of Try wrap one of these.
var (
	ErrEntryRefused = errors.New("the apiserver refuses its webhook entry")
	ErrUntried      = errors.New("cannot try its webhook entry")
)

// TrialKey is the same for backends that Try would give the same answer.
func TrialKey(b *backend.Backend) string {
	return kube.Digest([]any{
		b.Roles, b.Rules, b.Masked, b.MatchConditions, b.NamespaceSelector, b.ObjectSelector, b.IncludeExempt,
	})
}

// Try offers the apiserver a backend's entries, alone and as dry runs: one that it
// refuses would stop the whole configuration. A platform may refuse a mutating
// entry that it takes as a validating one, so each kind is tried.
func (r *Registration) Try(ctx context.Context, b *backend.Backend) error {
	if err := checkConditionSize(b.Rules); err != nil {
		return fmt.Errorf("%w: %w", ErrEntryRefused, err)
	}
	alone := []*backend.Backend{routing.Dedicate(b)}
	for _, p := range phases {
		if !b.Plays(p.role) {
			continue
		}
		if err := r.try(ctx, p, r.ownEntries(p, alone, nil)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Registration) try(ctx context.Context, p phase, entries []entry) error {
	trial := &configuration{
		TypeMeta: p.typeMeta(), ObjectMeta: metav1.ObjectMeta{Name: r.Name + ".trial"}, Webhooks: entries,
	}
	_, err := r.configurations[p].Client.Create(ctx, toUnstructured(trial),
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) &&
		status.ErrStatus.Details != nil {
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
