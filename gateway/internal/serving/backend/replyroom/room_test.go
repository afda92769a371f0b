package replyroom_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding/gzip"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/grpcclient"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/webhookclient"
	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// crowdedRoom has no place left for a usual reply, or for a huge one.
func crowdedRoom(t *testing.T) *replyroom.Room {
	room := replyroom.New()
	for limit := room.TakeUsual(); limit > replyroom.SmallReply; {
		limit = room.TakeUsual()
	}
	held := make(chan struct{})
	hold := func() {
		close(held)
		<-t.Context().Done()
	}
	go func() { _ = room.WithLarge(t.Context(), replyroom.MaxReply, hold) }() // The room is empty.
	<-held
	return room
}

func wantDenial(t *testing.T, connection backend.Connection, request *backendv1.Request) {
	t.Helper()
	defer connection.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	reply, failure := connection.Client(&apis.Spec{}).Call(ctx, backendv1.Role_ROLE_VALIDATOR, request)
	if !strings.HasPrefix(reply.Verdict.GetDeny().GetMessage(), "no") {
		t.Errorf("got %.100v, %v", reply.Verdict, failure)
	}
}

type compressing struct {
	backendv1.UnimplementedValidatorServiceServer
	padding int
}

func (c compressing) Validate(ctx context.Context, _ *backendv1.ValidateRequest) (*backendv1.ValidateResponse, error) {
	deny := &backendv1.Deny{Message: "no" + strings.Repeat(".", c.padding)}
	return &backendv1.ValidateResponse{
		Verdict: &backendv1.Verdict{Result: &backendv1.Verdict_Deny{Deny: deny}},
	}, grpc.SetSendCompressor(ctx, gzip.Name)
}

func TestACompressedDenialArrives(t *testing.T) {
	for padding, room := range map[int]*replyroom.Room{
		40 << 10: crowdedRoom(t), 2 << 20: crowdedRoom(t), 10 << 20: replyroom.New(),
	} {
		if testing.Short() && padding > 2<<20 {
			continue // It takes seconds under the race detector, and make also runs it without.
		}
		listener, err := net.Listen("tcp", harness.AnyPort)
		harness.Check(t, err)
		server := grpc.NewServer()
		backendv1.RegisterValidatorServiceServer(server, compressing{padding: padding})
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		connection, err := grpcclient.Dial(listener.Addr().String(), nil, room)
		harness.Check(t, err)
		wantDenial(t, connection, &backendv1.Request{})
	}
}

func TestAWebhooksReplyOfUnknownLengthWaitsOnlyForRoomThatItNeeds(t *testing.T) {
	for padding, room := range map[int]*replyroom.Room{
		0: crowdedRoom(t), 100 << 10: crowdedRoom(t), 3 << 20: replyroom.New(),
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent, _ := io.ReadAll(r.Body)
			_, _ = io.WriteString(w, `{"echo":`+string(sent)+strings.Repeat(" ", padding)+
				`,"response":{"allowed":false,"status":{"message":"no"}}}`)
		}))
		t.Cleanup(server.Close)
		trust := func(string) *tls.Config { return server.Client().Transport.(*http.Transport).TLSClientConfig }
		request := &backendv1.Request{Uid: "u", Object: []byte(`"` + strings.Repeat("x", 400<<10) + `"`)}
		wantDenial(t, webhookclient.Dial(&apis.Webhook{URL: server.URL}, trust, room), request)
	}
}

func TestCallsOffTheRequestPathLeaveTheRoomOfReviews(t *testing.T) {
	room := replyroom.New()
	background := room.For(replyroom.OffRequestPath(t.Context()))
	usual := room.TakeUsual()
	for limit := background.TakeUsual(); limit > replyroom.SmallReply; {
		limit = background.TakeUsual()
	}
	if got := room.For(t.Context()).TakeUsual(); got != usual {
		t.Errorf("a review's call may get a reply of %d bytes, want %d", got, usual)
	}
}
