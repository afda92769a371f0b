package backend

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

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
	if err := newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire)}, got); err != nil || !proto.Equal(got, reply("cut \uFFFD")) {
		t.Errorf("got %v, %v", got, err)
	}
	if err := newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire[:len(wire)-1])}, got); err == nil {
		t.Error("a truncated reply was accepted")
	}
}

func TestALargeRequestIsSentWithoutACopy(t *testing.T) {
	sent := &backendv1.MutateRequest{Params: []byte("{}"), Request: &backendv1.Request{
		Uid: "u", DryRun: true, UserInfo: &backendv1.UserInfo{Groups: []string{"g"}}, Withheld: []backendv1.Include{1, 2},
		Object: bytes.Repeat([]byte("n"), largeObjects), OldObject: []byte("old"),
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
