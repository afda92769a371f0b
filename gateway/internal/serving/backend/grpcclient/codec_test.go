package grpcclient

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestADenialWithInvalidUTF8IsStillADenial(t *testing.T) {
	reply := func(text string) *backendv1.MutateResponse {
		return &backendv1.MutateResponse{Patch: []byte{0xff}, Verdict: &backendv1.Verdict{
			Result:   &backendv1.Verdict_Deny{Deny: &backendv1.Deny{Message: text, Code: 422}},
			Warnings: []string{text}, AuditAnnotations: map[string]string{text: text},
		}}
	}
	wire, _ := proto.Marshal(reply("cut #"))
	wire = bytes.ReplaceAll(wire, []byte("cut #"), []byte("cut \xed"))
	got := &backendv1.MutateResponse{}
	if err := newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire)}, got); err != nil ||
		!proto.Equal(got, reply("cut \uFFFD")) {
		t.Errorf("got %v, %v", got, err)
	}
	if err := newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire[:len(wire)-1])}, got); err == nil {
		t.Error("a truncated reply was accepted")
	}
}

func TestALargeRequestIsSentWithoutACopy(t *testing.T) {
	sent := &backendv1.MutateRequest{Params: []byte("{}"), Request: &backendv1.Request{
		Uid: "u", DryRun: true, UserInfo: &backendv1.UserInfo{Groups: []string{"g"}},
		Withheld: []backendv1.Include{1, 2},
		Object:   bytes.Repeat([]byte("n"), largeObjects), OldObject: []byte("old"),
	}}
	parts, err := newCodec().Marshal(sent)
	got := &backendv1.MutateRequest{}
	if err = errors.Join(err, proto.Unmarshal(parts.Materialize(), got)); err != nil || !proto.Equal(got, sent) {
		t.Errorf("got %.200v, %v", got, err)
	}
	if !slices.ContainsFunc(parts, func(part mem.Buffer) bool {
		return part.Len() > 0 && &part.ReadOnlyData()[0] == &sent.Request.Object[0]
	}) {
		t.Error("the object was copied")
	}
}

func TestALargeReplyIsShortenedAndKeepsItsVerdict(t *testing.T) {
	long := strings.Repeat("é", 1<<20)
	causes := slices.Repeat([]*backendv1.StatusCause{{Field: "f"}}, 100_000)
	wire, _ := proto.Marshal(&backendv1.MutateResponse{Patch: make([]byte, reply.MaxPatchBytes+100),
		Verdict: &backendv1.Verdict{
			Warnings: slices.Repeat([]string{long[:1001*2]}, 1000), AuditAnnotations: map[string]string{"k": long},
			Result: &backendv1.Verdict_Deny{
				Deny: &backendv1.Deny{
					Message: "no" + long, Code: 422,
					Details: &backendv1.StatusDetails{Causes: causes, RetryAfterSeconds: 3},
				},
			},
		}})
	got := &backendv1.MutateResponse{}
	harness.Check(t, newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire[:7]), mem.SliceBuffer(wire[7:])}, got))
	deny := got.GetVerdict().GetDeny()
	if !strings.HasPrefix(deny.GetMessage(), "noé") || deny.GetCode() != 422 ||
		deny.GetDetails().GetRetryAfterSeconds() != 3 ||
		len(got.GetVerdict().GetWarnings()) == 0 || proto.Size(got.GetVerdict()) > 1<<20 ||
		reply.CheckPatchSize(got.GetPatch()) == nil {
		t.Errorf("got %d bytes: %.300v", proto.Size(got.GetVerdict()), got.GetVerdict())
	}
}

func TestADescriptionLosesNoRuleSilently(t *testing.T) {
	harness.Computes(t)
	for rules, fits := range map[int]bool{20_000: true, 1_000_000: false} {
		wire, _ := proto.Marshal(&backendv1.DescribeResponse{
			Roles: []backendv1.Role{1, 2},
			Rules: slices.Repeat([]*backendv1.Rule{{Operations: []backendv1.Operation{1}}}, rules),
		})
		got := &backendv1.DescribeResponse{}
		err := newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire)}, got)
		if (err == nil) != fits || fits && proto.Size(got) != len(wire) {
			t.Errorf("%d rules: got %d, %v", rules, len(got.GetRules()), err)
		}
	}
}

func TestFindingsThatWereCutCannotBeWaivedOneByOneOrAsExisting(t *testing.T) {
	findings := slices.Repeat([]*backendv1.Finding{{Rule: "r", Reads: []string{"/spec"}}}, 20_000)
	wire, err := proto.Marshal(&backendv1.ValidateResponse{
		Verdict: &backendv1.Verdict{Findings: findings, FindingsComplete: true},
	})
	if err != nil {
		t.Fatal(err)
	}
	var got backendv1.ValidateResponse
	if err := newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire)}, &got); err != nil {
		t.Fatal(err)
	}
	if v := got.GetVerdict(); v.GetFindingsComplete() || !slices.Equal(v.GetFindings()[0].GetReads(), []string{""}) {
		t.Errorf("complete is %v, and the first is %v", v.GetFindingsComplete(), v.GetFindings()[0])
	}
}
