package cel

import (
	"slices"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestARuleAboutTheWholeObjectLeavesTheReadsOfAnotherInTheDescription(t *testing.T) {
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	for _, whole := range []string{"object == oldObject", "object.all(key, object[key] == oldObject[key])"} {
		description, err := client.Describe(t.Context(),
			&backendv1.DescribeRequest{Params: teamParams(t, nil, "object.spec.replicas <= 10", whole)})
		harness.Check(t, err)
		if got := description.GetReads(); !slices.Equal(got, []string{"", "/spec/replicas"}) {
			t.Errorf("%s: got %q", whole, got)
		}
	}
}
