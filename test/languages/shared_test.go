package languages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func podCreation(uid, object string) *backendv1.Request {
	return &backendv1.Request{
		Uid: uid, Operation: backendv1.Operation_OPERATION_CREATE, Object: []byte(object),
		Resource: &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"},
		UserInfo: &backendv1.UserInfo{
			Groups: []string{"team"}, Extra: map[string]*backendv1.ExtraValue{"key": {Values: []string{"value"}}},
		},
	}
}

// stepParams gives the backend "table" one validator of Pods, which takes that step.
func stepParams(step string) []byte {
	return fmt.Appendf(nil, `{"handlers": [{"do": [%q], "resources": ["pods"]}]}`, step)
}

// validateShared makes a shared call with one call. It returns an error unless that is answered.
func validateShared(ctx context.Context, conn *grpc.ClientConn) error {
	stream, err := backendv1.NewStreamServiceClient(conn).Stream(ctx)
	if err != nil {
		return err
	}
	// The cause of an error in these two comes with the stream's end.
	_ = stream.Send(&backendv1.StreamRequest{
		Requests: []*backendv1.Request{podCreation("one", "{}")},
		Calls:    []*backendv1.SharedCall{{Params: stepParams("allow")}},
	})
	_ = stream.CloseSend()
	_, err = stream.Recv()
	return err
}

// sharedStream is a shared call whose answers are being read.
type sharedStream struct {
	backendv1.StreamService_StreamClient
	answers map[uint32]*backendv1.SharedAnswer
}

func share(
	t *testing.T, conn *grpc.ClientConn, requests []*backendv1.Request, calls ...*backendv1.SharedCall,
) *sharedStream {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	stream, err := backendv1.NewStreamServiceClient(conn).Stream(ctx, grpc.MaxCallRecvMsgSize(reply.MaxAnswersBytes))
	harness.Check(t, err)
	harness.Check(t, stream.Send(&backendv1.StreamRequest{Requests: requests, Calls: calls}))
	harness.Check(t, stream.CloseSend())
	return &sharedStream{stream, map[uint32]*backendv1.SharedAnswer{}}
}

// await reads until that many calls have their answers.
func (s *sharedStream) await(t *testing.T, count int) {
	t.Helper()
	for len(s.answers) < count {
		response, err := s.Recv()
		harness.Check(t, err)
		for _, answer := range response.GetAnswers() {
			if s.answers[answer.GetCall()] != nil {
				t.Errorf("call %d has two answers", answer.GetCall())
			}
			s.answers[answer.GetCall()] = answer
		}
	}
}

func (s *sharedStream) wantEnd(t *testing.T) {
	t.Helper()
	if response, err := s.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("want the end of the stream, got %v, %v", response, err)
	}
}

// outcome returns "allowed", "denied" or the code of the error.
func outcome(answer *backendv1.SharedAnswer) string {
	switch {
	case answer.GetError() != nil:
		return status.Code(reply.StreamError(answer)).String()
	case answer.GetVerdict().GetAllow() != nil:
		return "allowed"
	case answer.GetVerdict().GetDeny() != nil:
		return "denied"
	}
	return "no answer"
}

func TestTheCallsOfASharedCallFareApart(t *testing.T) {
	inPythonAndNode(t, func(t *testing.T, language string) {
		b := harness.StartBackend(t, twin(t, "table", language, "--plaintext"))
		conn := dial(t, b.Address)
		t.Run("an edit", func(t *testing.T) { testSharedEdits(t, conn) })
		t.Run("large answers", func(t *testing.T) { testLargeSharedAnswers(t, conn) })

		// Streams without a message take no worker.
		idle, release := context.WithCancel(t.Context())
		defer release()
		for range 80 {
			_, err := backendv1.NewStreamServiceClient(conn).Stream(idle)
			harness.Check(t, err)
		}

		file := filepath.Join(t.TempDir(), "released")
		parts := []struct {
			step    string
			timeout int64
			want    string
		}{
			{"wait", 0, "allowed"}, {"wait-async", 0, "allowed"},
			{"wait", 20_000, "DeadlineExceeded"}, {"wait-async", 20_000, "DeadlineExceeded"},
			{"crash", 0, "Unknown"}, {"cancel", 0, "Unknown"}, {"rule-error", 0, "Unknown"},
			{"deny", 0, "denied"}, {"allow", 1 << 52, "allowed"},
		}
		var calls []*backendv1.SharedCall
		for _, p := range parts {
			calls = append(calls, &backendv1.SharedCall{Params: stepParams(p.step), TimeoutMicros: p.timeout})
		}
		s := share(t, conn, []*backendv1.Request{podCreation("one", fmt.Sprintf(`{"file": %q}`, file))}, calls...)
		s.await(t, len(parts)-2)

		// The two that wait outlast SIGTERM.
		release()
		b.Signal(t, syscall.SIGTERM)
		b.WaitLog(t, "draining")
		harness.WriteFile(t, file, "")
		s.await(t, len(parts))
		s.wantEnd(t)
		for i, p := range parts {
			if got := s.answers[uint32(i)]; outcome(got) != p.want || got.GetUid() != "one" {
				t.Errorf("%s with the timeout %d: got %v, want %s", p.step, p.timeout, got, p.want)
			}
		}
		harness.WantText(t, fmt.Sprint(s.answers[6].GetError().GetFailedRules()), "[lookup]")
		if code := b.Wait(t); code != 0 {
			t.Errorf("exit code %d after SIGTERM", code)
		}
	})
}

func TestNodeSendsAnAnswerBeforeItStartsTheNextHandler(t *testing.T) {
	conn := dial(t, harness.StartBackend(t, twin(t, "table", "node", "--plaintext")).Address)
	deny, block := &backendv1.SharedCall{Params: stepParams("deny")}, &backendv1.SharedCall{Params: stepParams("block")}
	// The first round sets the params up, and is slower.
	for range 5 {
		file := filepath.Join(t.TempDir(), "released")
		requests := []*backendv1.Request{podCreation("one", fmt.Sprintf(`{"file": %q}`, file))}
		s := share(t, conn, requests, deny, deny, block)
		s.await(t, 2)
		harness.WriteFile(t, file, "")
		s.await(t, 3)
		s.wantEnd(t)
		if got := outcome(s.answers[0]) + " " + outcome(s.answers[2]); got != "denied allowed" {
			t.Error(got)
		}
	}
}

func testSharedEdits(t *testing.T, conn *grpc.ClientConn) {
	requests := []*backendv1.Request{podCreation("one", `{"spec":{"a":1}}`), podCreation("two", `{"spec":{"b":2}}`)}
	var calls []*backendv1.SharedCall
	for i := range uint32(len(requests)) {
		calls = append(calls, &backendv1.SharedCall{Request: i, Params: stepParams("edit-request")},
			&backendv1.SharedCall{Request: i, Params: stepParams("echo")})
	}
	s := share(t, conn, requests, calls...)
	s.await(t, len(calls))
	for i, request := range requests {
		alone, err := backendv1.NewValidatorServiceClient(conn).Validate(t.Context(),
			&backendv1.ValidateRequest{Request: request, Params: stepParams("echo")})
		harness.Check(t, err)
		edit, echo := s.answers[uint32(2*i)], s.answers[uint32(2*i+1)]
		if outcome(edit) != "allowed" || !proto.Equal(echo.GetVerdict(), alone.GetVerdict()) {
			t.Errorf("after %v the next call sees %v, and alone %v", edit, echo, alone)
		}
	}
}

func testLargeSharedAnswers(t *testing.T, conn *grpc.ClientConn) {
	sized := func(bytes int) *backendv1.Request {
		return podCreation("one", fmt.Sprintf(`{"a":%q}`, strings.Repeat("a", bytes)))
	}
	half := &backendv1.SharedCall{Params: stepParams("echo")}
	s := share(t, conn, []*backendv1.Request{sized(reply.MaxAnswersBytes / 2), sized(reply.MaxAnswersBytes)},
		half, half, half, &backendv1.SharedCall{Request: 1, Params: stepParams("echo")})
	s.await(t, 4)
	s.wantEnd(t)
	for i, answer := range s.answers {
		if i == 3 && !reply.IsTooLarge(answer) || i < 3 && outcome(answer) != "allowed" {
			t.Errorf("call %d: got %s", i, outcome(answer))
		}
	}
}
