package replicas

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// kubeletErrorWait is how long the kubelet's error may take to arrive after the data has ended.
const kubeletErrorWait = time.Second

// tunnel is one connection to a port of a Pod. Unlike kubectl port-forward it listens on nothing, so no other user of
// this machine can reach the API through it.
type tunnel struct {
	net.Conn
	// reported is closed once the kubelet has written all of report, which is its error or empty.
	reported chan struct{}
	report   []byte
}

// forward connects to a port through the URL of a Pod's portforward subresource.
func forward(ctx context.Context, config *rest.Config, url *url.URL, port string) (net.Conn, error) {
	dialer, err := newStreamDialer(config, url)
	if err != nil {
		return nil, err
	}
	type result struct {
		conn net.Conn
		err  error
	}
	results := make(chan result)
	go func() { // client-go's dialers take no context.
		conn, err := openTunnel(dialer, port)
		select {
		case results <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close() // Nobody waits for it any more.
			}
		}
	}()
	select {
	case r := <-results:
		return r.conn, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// newStreamDialer returns a dialer that tries WebSockets and then SPDY, as kubectl does. Some proxies pass on only the
// first, and an older apiserver speaks only the second.
func newStreamDialer(config *rest.Config, url *url.URL) (httpstream.Dialer, error) {
	webSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	return portforward.NewFallbackDialerForStreaming(webSocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}

func openTunnel(dialer httpstream.Dialer, port string) (net.Conn, error) {
	streams, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}
	create := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, port)
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return streams.CreateStream(headers)
	}
	errorStream, err := create(corev1.StreamTypeError)
	if err != nil {
		return nil, errors.Join(err, streams.Close())
	}
	_ = errorStream.Close() // This closes only the direction towards the kubelet, which is unused.
	data, err := create(corev1.StreamTypeData)
	if err != nil {
		return nil, errors.Join(err, streams.Close())
	}

	// A stream is no net.Conn, so a pipe stands between. An error of a copy shows as the end of the connection.
	near, far := net.Pipe()
	t := &tunnel{Conn: near, reported: make(chan struct{})}
	go func() {
		defer close(t.reported)
		t.report, _ = io.ReadAll(io.LimitReader(errorStream, maxError))
		if len(t.report) > 0 {
			_ = far.Close()
		}
	}()
	go func() {
		_, _ = io.Copy(far, data)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(data, far)
		_ = far.Close()
		t.awaitReport()
		_ = data.Reset()
		_ = streams.Close()
	}()
	return t, nil
}

// err returns the kubelet's error for a tunnel that has ended, or nil.
func (t *tunnel) err() error {
	if t.awaitReport() && len(t.report) > 0 {
		return errors.New(string(t.report))
	}
	return nil
}

func (t *tunnel) awaitReport() (arrived bool) {
	select {
	case <-t.reported:
		return true
	case <-time.After(kubeletErrorWait):
		return false
	}
}
