package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/admitgate/admitgate/gateway/internal/control/timing"
	"github.com/admitgate/admitgate/internal/tlsfiles"
)

const (
	stepEvery   = 500 * time.Millisecond
	stepTimeout = 5 * time.Second
	// A CA that is registered has reached every apiserver after this share of the overlap.
	settleShare = 5
	// A replica that is not ready waits less for the same, since there may be no other.
	readyAfter = 2 * time.Second
)

// Registered returns the CAs that every registered webhook trusts. With no webhook, found is false.
type Registered func(context.Context) (cas Bundle, found bool, err error)

// Keeper decides which certificate a replica serves, and which CAs are to be
// registered. The two sources may change in any order: a new certificate waits
// until the apiserver trusts it, and a CA outstays the last certificate from it.
type Keeper struct {
	// Pair and CAs return the newest certificate and bundle.
	Pair func() (*tls.Certificate, error)
	CAs  func() ([]byte, error)
	// Registered is nil if the gateway does not register. CAs then stands for it.
	Registered Registered
	// Host is the name that the apiserver checks, if it is known.
	Host string
	// Overlap is how long a CA stays after its last use here, for the sake of other replicas.
	Overlap time.Duration
	// BundleChanged, if set, is called when Bundle has a new answer.
	BundleChanged func()
	Log           *slog.Logger

	state atomic.Pointer[state]

	// The rest belongs to Step.
	cas        Bundle   // the last good answer of CAs
	used       timedCAs // when each CA was last in cas, or vouched for the certificate
	registered timedCAs // since when each CA is registered; nil before the first read
	problems   ProblemLog
}

type state struct {
	serving   *tls.Certificate
	root      *x509.Certificate
	bundle    []byte
	bundleErr error
	unready   error
}

var errStarting = errors.New("there is no serving certificate yet")

func (k *Keeper) load() state {
	if s := k.state.Load(); s != nil {
		return *s
	}
	return state{unready: errStarting, bundleErr: errStarting}
}

// Certificate returns the certificate to serve, or nil.
func (k *Keeper) Certificate() *tls.Certificate { return k.load().serving }

// Root returns the CA of the certificate that is served, or nil.
func (k *Keeper) Root() *x509.Certificate { return k.load().root }

// Ready returns nil from the time that the apiserver can first call this replica.
func (k *Keeper) Ready() error { return k.load().unready }

// Bundle returns the PEM that the webhook configurations must hold.
func (k *Keeper) Bundle() ([]byte, error) {
	s := k.load()
	return s.bundle, s.bundleErr
}

// Run takes steps until ctx ends.
func (k *Keeper) Run(ctx context.Context) { wait.UntilWithContext(ctx, k.Step, stepEvery) }

// Step looks at the sources once. It must not run concurrently.
func (k *Keeper) Step(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if k.used == nil {
		k.used = timedCAs{}
	}
	s := k.load()
	casErr := k.readCAs()
	newest, err := k.Pair()
	if err == nil {
		err = k.choose(ctx, &s, newest)
	} else if s.serving == nil {
		s.unready = fmt.Errorf("%w: %w", errStarting, err)
	}

	now := time.Now()
	k.used.set(now, k.cas...)
	if s.unready != nil {
		// Other replicas serve from these for as long as this one waits, and it may take the lead.
		k.used.set(now, k.registered.olderThan(0)...)
	}
	s.root = k.used.olderThan(0).root(s.serving, "")
	if s.root != nil {
		k.used.set(now, s.root)
	}
	k.used.expire(k.Overlap)
	before := s.bundle
	s.bundleErr = casErr
	if k.cas != nil {
		s.bundle = k.used.olderThan(0).PEM()
		s.bundleErr = nil
	}
	k.state.Store(&s)
	if k.BundleChanged != nil && !bytes.Equal(before, s.bundle) {
		k.BundleChanged()
	}

	// A gateway that does not register needs no bundle.
	if err == nil && k.Registered != nil {
		err = casErr
	}
	k.problems.Report(k.Log, "the serving certificate or its CA bundle is not up to date", err)
}

func (k *Keeper) readCAs() error {
	data, err := k.CAs()
	if err != nil {
		return err
	}
	cas, err := tlsfiles.ParseCertificates(data)
	if err != nil {
		return fmt.Errorf("the CA bundle: %w", err)
	}
	k.cas = cas
	return nil
}

// choose serves newest if that is safe, and otherwise says why not.
func (k *Keeper) choose(ctx context.Context, s *state, newest *tls.Certificate) error {
	changed := s.serving == nil || !slices.EqualFunc(s.serving.Certificate, newest.Certificate, bytes.Equal)
	if !changed && s.unready == nil {
		return nil
	}
	trusted, settled, found, err := k.trust(ctx)
	var hold error
	if replacesValid := changed && s.serving != nil && !time.Now().After(s.serving.Leaf.NotAfter); replacesValid {
		hold = err
		// If the apiserver would refuse the old one too, there is nothing to lose.
		if err == nil && settled.root(newest, k.Host) == nil && trusted.root(s.serving, k.Host) != nil {
			hold = errors.New("a new certificate waits for its CA to be in the bundle that the apiserver uses")
		}
	}
	if changed && hold == nil {
		s.serving = newest
		k.Log.Info("serving certificate loaded", "serial", newest.Leaf.SerialNumber.Text(16), "expires",
			newest.Leaf.NotAfter)
	}
	if s.unready == nil {
		return hold
	}
	// A replica that cannot tell is ready: having none would be worse.
	s.unready = nil
	if found && len(trusted) > 0 && k.registered.olderThan(timing.Scaled(readyAfter)).root(s.serving, "") == nil {
		s.unready = errors.New("the registered CA bundle does not vouch for the serving certificate")
	}
	return errors.Join(hold, s.unready)
}

// trust returns the CAs that are registered, and those of them that every apiserver knows by now.
func (k *Keeper) trust(ctx context.Context) (trusted, settled Bundle, found bool, err error) {
	if k.Registered == nil {
		return k.cas, k.cas, false, nil
	}
	trusted, found, err = k.Registered(ctx)
	if err != nil {
		return nil, nil, false, err
	}
	if k.registered == nil {
		// Replicas that were here before may still serve certificates from these.
		k.used.set(time.Now(), trusted...)
		k.registered = timedCAs{}
		k.registered.set(time.Time{}, trusted...)
	}
	maps.DeleteFunc(k.registered, func(_ string, entry timedCA) bool { return !trusted.holds(entry.ca) })
	for _, ca := range trusted {
		if _, known := k.registered[string(ca.Raw)]; !known {
			k.registered.set(time.Now(), ca)
		}
	}
	return trusted, k.registered.olderThan(k.Overlap / settleShare), found, nil
}
