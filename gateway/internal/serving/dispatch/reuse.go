package dispatch

import (
	"context"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

// reusedAllow takes the place of a validator's layers when its allow is kept. It never waits, so it needs no goroutine.
type reusedAllow struct{ call *call.Call }

func (e reusedAllow) Evaluate(context.Context, *Subject) verdict.Outcome {
	return e.call.Outcome()
}

// objectTask returns the task that judges the review's own object.
// Of the layers, only those that queue a call do anything with an allow.
func (ph *phase) objectTask(b *backend.Backend, layers Evaluator) task {
	if b.Answers != nil && b.Mode != apis.Audit && len(ph.pipeline.table.ShadowsOf(b)) == 0 {
		if c := ph.root.ReusedAllow(b); c != nil {
			return task{Evaluator: reusedAllow{c}}
		}
	}
	return task{layers, serverOf(b)}
}
