package certs

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/control/timing"
	"github.com/admitgate/admitgate/internal/tlsfiles"
)

const (
	refreshEvery = 10 * time.Second
	// retryAfter keeps a backend with a wrong certificate from causing a read for each call.
	retryAfter  = 200 * time.Millisecond
	readTimeout = 2 * time.Second
	// keepRemoved covers the kubelet's delay in giving a backend the certificate of a new CA.
	keepRemoved = 5 * time.Minute
)

// Remote is a backend's CA bundle that is kept in the cluster.
type Remote struct {
	Read func(context.Context) ([]byte, error)
	Log  *slog.Logger

	roots atomic.Pointer[x509.CertPool]

	mu      sync.Mutex
	readAt  time.Time
	problem error
	seen    timedCAs // when each CA was last in the bundle
}

// Refresh reads the bundle if that is due. It fails only while none has ever been read.
func (r *Remote) Refresh(ctx context.Context) error {
	if r.roots.Load() == nil {
		return r.refresh(ctx, retryAfter)
	}
	return r.refresh(ctx, timing.Scaled(refreshEvery))
}

// Verify runs check with the bundle. If that fails, the CA may be new, so it reads the bundle and tries again.
func (r *Remote) Verify(check func(*x509.CertPool) error) error {
	if roots := r.roots.Load(); roots != nil && check(roots) == nil {
		return nil
	}
	if err := r.refresh(context.Background(), retryAfter); err != nil {
		return err
	}
	return check(r.roots.Load())
}

func (r *Remote) refresh(ctx context.Context, maxAge time.Duration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.readAt) >= maxAge {
		err := r.read(ctx)
		if err != nil && r.roots.Load() != nil && fmt.Sprint(r.problem) != err.Error() {
			r.Log.Warn("keeping the last good caBundleFrom", "cause", err)
		}
		r.readAt = time.Now()
		r.problem = err
	}
	if r.roots.Load() == nil {
		return fmt.Errorf("caBundleFrom: %w", r.problem)
	}
	return nil
}

func (r *Remote) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	data, err := r.Read(ctx)
	if err != nil {
		return err
	}
	cas, err := tlsfiles.ParseCertificates(data)
	if err != nil {
		return err
	}
	if r.seen == nil {
		r.seen = timedCAs{}
	}
	r.seen.set(time.Now(), cas...)
	r.seen.expire(keepRemoved)
	r.roots.Store(r.seen.olderThan(0).Pool())
	return nil
}
