package leader

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
)

func backendKind(t *term) statusKind[*source.Backend] {
	// A term begins with a look outside the selector, since a Backend may have left it while nobody led.
	drafter := &backendDrafter{term: t, checkUnselected: true}
	return statusKind[*source.Backend]{objects: t.Cluster.Backends, drafts: drafter.drafts, batchSize: 12}
}

// backendDrafter drafts the statuses of the selected Backends, and withdraws Ready from those that have left.
type backendDrafter struct {
	*term
	selected sets.Set[types.UID]
	// checkUnselected is set while a Backend outside the selector may have this gateway's Ready, true or false.
	checkUnselected bool
}

func (d *backendDrafter) drafts(
	ctx context.Context, s *reconcile.Snapshot, f *facts,
) ([]draft[*source.Backend], error) {
	selected := sets.New[types.UID]()
	for i := range s.States {
		selected.Insert(s.States[i].Desired.UID)
	}
	d.checkUnselected = d.checkUnselected || !selected.IsSuperset(d.selected)
	d.selected = selected

	drafts := f.backendDrafts(s)
	d.behind.Store(int64(f.lagging.Len()))
	if !d.checkUnselected {
		return drafts, nil
	}
	unselected, err := d.Cluster.Unselected(ctx)
	if err != nil {
		return nil, err
	}
	d.checkUnselected = false
	for _, b := range unselected {
		// If the snapshot still has the Backend, the next one brings another look.
		if f.wrote(&b.Status.Summary) && !isWithdrawn(&b.Status.Summary) && !selected.Has(b.UID) {
			d.checkUnselected = true
			status := b.Status
			status.Conditions = stamp(b.Generation, b.Status.Conditions,
				withdrawn(apis.NotSelected, "its labels are no longer those that the gateway "+f.name+" selects"))
			drafts = append(drafts, draft[*source.Backend]{object: b, stored: b.Status, wanted: status})
		}
	}
	return drafts, nil
}

func (f *facts) backendDrafts(s *reconcile.Snapshot) []draft[*source.Backend] {
	drafts := make([]draft[*source.Backend], len(s.States))
	for i := range s.States {
		b := s.States[i].Desired
		drafts[i] = draft[*source.Backend]{
			object: b, stored: b.Status, condition: readyOf(&b.Status.Summary),
			claimedByOther: f.isClaimedByOther(&b.Status.Summary),
		}
		if status, shouldWrite := f.backendStatus(&s.States[i]); shouldWrite {
			drafts[i].wanted = status
		}
	}
	return drafts
}
