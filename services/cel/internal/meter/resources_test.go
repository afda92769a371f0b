package meter

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/admitgate/admitgate/internal/review"
)

func callOf(ctx context.Context, team string) context.Context {
	return metadata.NewIncomingContext(ctx, metadata.Pairs(review.TeamHeader, team))
}

func TestSlowBindingsTakeTurnsAndTheClustersRulesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := NewResources()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		team, cluster := callOf(ctx, "a"), callOf(ctx, "")
		release, _ := shared.cores.Acquire(callOf(ctx, "b"), 1<<20)
		defer release()
		ofTeam, ofCluster := shared.NewClaim(team), shared.NewClaim(cluster)
		if !ofTeam.takeTurns(team) {
			t.Error("a binding waits for its first turn")
		}
		time.Sleep(turnTime)
		if !ofCluster.takeTurns(cluster) {
			t.Error("the cluster's rule waits for a core")
		}
		if ofTeam.takeTurns(team) {
			t.Error("a binding has a second turn while all cores are taken")
		}
	})
}
