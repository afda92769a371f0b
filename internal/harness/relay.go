package harness

import (
	"io"
	"net"
	"sync"
)

// Relay passes TCP connections on to its targets in turn, as kube-proxy does.
type Relay struct {
	Address string

	mu      sync.Mutex
	targets []string
	dialer  net.Dialer
	turn    int
	open    map[net.Conn]bool
	watch   func(target string, sent io.Reader)
}

// StartRelay listens at an address until the test ends.
func StartRelay(t T, address string, targets ...string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	Check(t, err)
	r := &Relay{Address: listener.Addr().String(), targets: targets, open: map[net.Conn]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		r.Reset()
	})
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(in)
		}
	}()
	return r
}

// Route sends new connections to the targets, or with none closes them. Open ones go on.
func (r *Relay) Route(targets ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.targets = targets
}

// DialFrom gives new connections to the targets a source address, such as 127.1.0.5, as a tunnel does. It needs Linux.
func (r *Relay) DialFrom(address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(address)}
}

// Watch calls read for each new connection, with a copy of what its client sends. It must read that to the end.
func (r *Relay) Watch(read func(target string, sent io.Reader)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watch = read
}

// forward copies what a client sends to its target, and to the function of Watch.
func (r *Relay) forward(out, in net.Conn, target string) {
	r.mu.Lock()
	watch := r.watch
	r.mu.Unlock()
	if watch != nil {
		watch(target, io.TeeReader(in, out))
	} else {
		_, _ = io.Copy(out, in)
	}
	_ = out.Close()
}

func (r *Relay) dial(target string) (net.Conn, error) {
	r.mu.Lock()
	dialer := r.dialer
	r.mu.Unlock()
	return dialer.Dial("tcp", target)
}

// Reset is Route, and closes the open connections too.
func (r *Relay) Reset(targets ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.targets = targets
	for conn := range r.open {
		_ = conn.Close()
	}
}

// admit returns the target for a connection, or "".
func (r *Relay) admit(in net.Conn) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.targets) == 0 {
		return ""
	}
	r.open[in] = true
	r.turn++
	return r.targets[r.turn%len(r.targets)]
}

func (r *Relay) serve(in net.Conn) {
	defer func() {
		_ = in.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.open, in)
	}()
	target := r.admit(in)
	if target == "" {
		return
	}
	out, err := r.dial(target)
	if err != nil {
		return
	}
	go r.forward(out, in, target)
	_, _ = io.Copy(in, out)
}
