package grpcclient

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

type sharingDescriber struct {
	backendv1.UnimplementedBackendServiceServer
}

func (sharingDescriber) Describe(context.Context, *backendv1.DescribeRequest) (*backendv1.DescribeResponse, error) {
	description := fake.Everything()
	description.SharedCalls = true
	return description, nil
}

// The values of proxy.refusal that are no HTTP status.
const forwards, stalls = 0, 1

// proxy is an HTTP/2 server in front of a backend that answers shared calls. It forwards all unary calls.
type proxy struct {
	streamer
	// refusal is what it does with a stream.
	refusal    atomic.Int64
	connection backend.Connection
}

func startProxy(t *testing.T, refusal int64) *proxy {
	p := &proxy{}
	p.refusal.Store(refusal)
	p.answer = recording(make(chan *backendv1.StreamRequest, 10))
	behind := grpc.NewServer()
	backendv1.RegisterBackendServiceServer(behind, sharingDescriber{})
	backendv1.RegisterValidatorServiceServer(behind, validator{validate: func() error { return nil }})
	backendv1.RegisterStreamServiceServer(behind, p)
	front := &http.Server{Protocols: &http.Protocols{}}
	front.Protocols.SetUnencryptedHTTP2(true)
	front.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch refusal := p.refusal.Load(); {
		case refusal == forwards || r.URL.Path != backendv1.StreamService_Stream_FullMethodName:
			behind.ServeHTTP(w, r)
		case refusal == stalls:
			<-r.Context().Done()
		default:
			w.WriteHeader(int(refusal))
		}
	})
	listener := bufconn.Listen(1 << 16)
	go func() { _ = front.Serve(listener) }()
	t.Cleanup(func() { _ = front.Close() })
	var err error
	p.connection, err = Dial("127.0.0.1:9000", nil, replyroom.New(),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return listener.DialContext(ctx)
		}))
	harness.Check(t, err)
	t.Cleanup(p.connection.Close)
	p.client = p.connection.Client(&apis.Spec{}).(*client)
	return p
}

func (p *proxy) describe(t *testing.T) {
	t.Helper()
	_, err := p.client.Describe(t.Context())
	harness.Check(t, err)
}

func (p *proxy) wantReview(t *testing.T, want string) {
	t.Helper()
	request := &backendv1.Request{Uid: "a"}
	if got := p.callTogether(t.Context(), request, request); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	synctest.Wait()
}

func TestAProxyThatRefusesStreamsCausesNoOutage(t *testing.T) {
	for refusal, failures := range map[int64]string{
		http.StatusBadRequest: "error error", http.StatusInternalServerError: "error error",
		http.StatusBadGateway: "unavailable unavailable", http.StatusServiceUnavailable: "unavailable unavailable",
		http.StatusOK: "error error", http.StatusNotFound: "alone alone", stalls: "timeout timeout",
	} {
		t.Run(fmt.Sprint(refusal), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := startProxy(t, refusal)
				start := time.Now()
				for range 100 {
					p.describe(t)
				}
				if took := time.Since(start); took > time.Second {
					t.Errorf("the descriptions took %s", took)
				}
				p.wantReview(t, "alone alone")

				p.refusal.Store(forwards)
				time.Sleep(time.Minute)
				p.describe(t)
				p.wantReview(t, "allowed allowed")

				// A refusal that begins later fails one review, however many descriptions follow.
				p.refusal.Store(refusal)
				p.wantReview(t, failures)
				p.wantReview(t, "alone alone")
				p.describe(t)
				p.wantReview(t, "alone alone")
			})
		})
	}
}

func TestSharingResumesAtOnceAfterATimeoutThatWasNotTheProxys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startProxy(t, forwards)
		p.describe(t)
		p.refusal.Store(stalls)
		time.AfterFunc(time.Second, func() { p.refusal.Store(forwards) })
		p.wantReview(t, "timeout timeout")
		p.wantReview(t, "allowed allowed")
	})
}

func TestSharedCallsCanBeSwitchedOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startProxy(t, forwards)
		spec := &apis.Spec{Endpoint: apis.Endpoint{GRPC: &apis.GRPC{SharedCalls: new(false)}}}
		p.client = p.connection.Client(spec).(*client)
		p.describe(t)
		p.wantReview(t, "alone alone")
		if opened := p.opened.Load(); opened != 0 {
			t.Errorf("%d streams were opened", opened)
		}
	})
}
