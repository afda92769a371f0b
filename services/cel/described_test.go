package cel

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/reads"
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

func TestReadsBeyondTheLimitsStayInTheDescriptionInShortForm(t *testing.T) {
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	var many []string
	for i := range reads.MaxPointers {
		many = append(many, fmt.Sprintf("has(object.data.k%d)", i))
	}
	long := "has(object.data." + strings.Repeat("k", reads.MaxPointerBytes) + ")"
	for name, other := range map[string]string{"many": "[" + strings.Join(many, ", ") + "].all(x, x)", "long": long} {
		description, err := client.Describe(t.Context(),
			&backendv1.DescribeRequest{Params: teamParams(t, nil, "object.spec.replicas <= 10", other)})
		harness.Check(t, err)
		if got := description.GetReads(); !slices.Equal(got, []string{"", "/spec/replicas"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
