package backendca

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/timing"
)

const (
	stepEvery = 500 * time.Millisecond
	// A Secret is read again at these intervals, since the gateway may not watch it: when it is current, and when not.
	recheckEvery, retryEvery = 30 * time.Second, 2 * time.Second
	// The Secrets of teams are many, and are read less often.
	recheckTeamsEvery, retryTeamsEvery = 5 * time.Minute, 15 * time.Second
)

var (
	errNotListed = errors.New("the Backends have not been read")
	errCAChanged = errors.New("the CA has just changed")
)

// issuer is the leader's work for one term. The Secrets of teams' servers have a loop of their own, and a rotation
// does not wait for them: a team could otherwise delay it for ever.
type issuer struct {
	Options
	core corev1client.SecretsGetter
	// cachedCA and cachedClient return the CA's Secret and the client's, as their watches last showed them.
	cachedCA, cachedClient func() (*corev1.Secret, error)
	// clientVersion is the last resourceVersion that followClient has seen.
	clientVersion string
	wanted        Wanted

	authorities    authorityCache
	trusted, teams *filler
	// unusable is why the CA's Secret cannot be read, written or rotated, or nil.
	unusable atomic.Pointer[error]
	problems certs.ProblemLog
}

func newIssuer(
	options Options, core corev1client.SecretsGetter, cachedCA, cachedClient func() (*corev1.Secret, error),
	wanted Wanted,
) *issuer {
	i := &issuer{Options: options, core: core, cachedCA: cachedCA, cachedClient: cachedClient, wanted: wanted}
	i.trusted = &filler{fill: i.fill, recheck: timing.Scaled(recheckEvery), retry: timing.Scaled(retryEvery)}
	i.teams = &filler{fill: i.fill, recheck: timing.Scaled(recheckTeamsEvery), retry: timing.Scaled(retryTeamsEvery)}
	return i
}

func (i *issuer) run(ctx context.Context) {
	every := func(step func(context.Context)) func(context.Context) {
		return func(ctx context.Context) { wait.UntilWithContext(ctx, step, timing.Scaled(stepEvery)) }
	}
	kube.RunAll(ctx, every(i.stepTrusted), every(i.stepTeams))
}

func (i *issuer) own(name string) apis.SecretName {
	return apis.SecretName{Namespace: i.Namespace, Name: name}
}

// readCA returns a copy of the CA's Secret, which is empty if there is none.
func (i *issuer) readCA() (*corev1.Secret, error) {
	secret, err := i.cachedCA()
	if apierrors.IsNotFound(err) {
		secret, err = newSecret(i.own(i.CASecret)), nil
	}
	if err != nil {
		return nil, err
	}
	return claim(secret, caFormat, i.own(i.CASecret))
}

// stepTrusted fills the Secrets that a rotation waits for, and then takes the rotation's next step if that is due.
func (i *issuer) stepTrusted(ctx context.Context) {
	i.followClient()
	secret, err := i.readCA()
	if err == nil {
		p, filled := i.fillTrusted(ctx, i.authorities.open(secret.Data))
		err = i.advance(ctx, secret, p, filled)
	}
	if err != nil {
		err = fmt.Errorf("the Secret %s: %w", i.own(i.CASecret), err)
	}
	i.unusable.Store(&err)
	i.problems.Report(i.Log, "cannot keep the backends' CA up to date", err)
}

// followClient makes the client's Secret due if the watch shows it missing or changed. A replica that starts
// without it cannot call the backends.
func (i *issuer) followClient() {
	secret, err := i.cachedClient()
	if err == nil && secret.ResourceVersion == i.clientVersion {
		return
	}
	if err == nil {
		i.clientVersion = secret.ResourceVersion
	}
	if err == nil || apierrors.IsNotFound(err) {
		i.trusted.recheckNow(i.own(i.ClientSecret))
	}
}

// fillTrusted fills the Secrets that are not a team's. It returns their progress, and what the authority's list of
// filled Secrets must be now.
func (i *issuer) fillTrusted(ctx context.Context, a *authority) (p progress, filled []string) {
	if a.issuing() == nil {
		return progress{}, a.filled
	}
	wanted := i.wanted()
	targets := i.trustedTargets(wanted)
	i.trusted.step(ctx, a, targets, i.Log)

	// No server can follow a Secret that does not exist, or that no leader has filled.
	isAwaited := func(name apis.SecretName, problem error) bool {
		return problem == nil ||
			!apierrors.IsNotFound(problem) && (targets[name].create || slices.Contains(a.filled, name.String()))
	}
	p = i.trusted.progress(i.Overlap, isAwaited)
	if wanted == nil {
		p.unwritable = errNotListed
		return p, a.filled
	}
	for name, t := range targets {
		if !t.create && isAwaited(name, i.trusted.problem(name)) {
			filled = append(filled, name.String())
		}
	}
	slices.Sort(filled)
	return p, filled
}

func (i *issuer) trustedTargets(wanted map[apis.SecretName]apis.Tenancy) map[apis.SecretName]target {
	targets := map[apis.SecretName]target{}
	for name, tenancy := range wanted {
		if tenancy != apis.TeamServer && !i.isReserved(name) {
			targets[name] = backendTarget(name)
		}
	}
	for _, name := range i.Bundled {
		targets[name] = target{name: name, format: backendFormat, identity: serverIdentity(name), create: true}
	}
	client := i.own(i.ClientSecret)
	targets[client] = target{name: client, format: clientFormat, identity: clientIdentity(i.ClientName), create: true}
	return targets
}

// advance stores the list of filled Secrets if it has changed, and otherwise the rotation's next step. It makes one
// write at most. That fails if the cache is stale, so two writers cannot make two CAs.
func (i *issuer) advance(ctx context.Context, secret *corev1.Secret, p progress, filled []string) error {
	ctx, cancel := context.WithTimeout(ctx, kube.StepTimeout)
	defer cancel()
	if !slices.Equal(filled, strings.Fields(string(secret.Data[filledKey]))) {
		secret.Data[filledKey] = []byte(strings.Join(filled, "\n"))
		return write(ctx, i.core, secret)
	}
	step, err := i.rotate(ctx, secret, p)
	if errors.Is(err, errArriving) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("its rotation waits: %w", err)
	}
	if step == "" {
		return nil
	}
	if err := write(ctx, i.core, secret); err != nil {
		return err
	}
	i.Log.Info("backend CA written", "secret", i.CASecret, "step", step)
	return nil
}

func (i *issuer) stepTeams(ctx context.Context) {
	targets := map[apis.SecretName]target{}
	for name, tenancy := range i.wanted() {
		if tenancy == apis.TeamServer && !i.isReserved(name) {
			targets[name] = backendTarget(name)
		}
	}
	secret, err := i.readCA()
	if err != nil { // stepTrusted reports it
		return
	}
	// What is wrong with a team's Secret is in the status of its binding, and not in the gateway's log.
	if a := i.authorities.open(secret.Data); a.issuing() != nil {
		i.teams.step(ctx, a, targets, slog.New(slog.DiscardHandler))
	}
}

// fill makes one Secret current, and reports whether that took a write.
func (i *issuer) fill(ctx context.Context, a *authority, t target) (written bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.StepTimeout)
	defer cancel()
	secret, err := i.core.Secrets(t.name.Namespace).Get(ctx, t.name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && t.create {
		secret, err = newSecret(t.name), nil
	}
	if err != nil {
		return false, err
	}
	secret, err = claim(secret, t.format, i.own(i.CASecret))
	if err != nil {
		return false, err
	}
	if changed, err := a.fill(secret.Data, t.identity); !changed || err != nil {
		return false, err
	}
	// The CA is read after the Secret, and the write names the Secret's resourceVersion. So a leader that wakes
	// from a freeze cannot undo a step of its successor.
	live, err := i.core.Secrets(i.Namespace).Get(ctx, i.CASecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) { // Passed on, that would say that the target does not exist.
		return false, errCAChanged
	}
	if err != nil {
		return false, err
	}
	if now := openAuthority(live.Data); now.issuing() == nil || now.version() != a.version() {
		return false, errCAChanged
	}
	return true, write(ctx, i.core, secret)
}

// problem returns why a backend's Secret cannot be filled, or nil.
func (i *issuer) problem(name apis.SecretName) error {
	if i.isReserved(name) {
		return unfilled(name, errReserved)
	}
	return cmp.Or(i.trusted.problem(name), i.teams.problem(name))
}

// whyNoClient returns what keeps the client certificate from being issued, or nil.
func (i *issuer) whyNoClient() error {
	return cmp.Or(i.trusted.problem(i.own(i.ClientSecret)), i.whyBlocked())
}

// whyBlocked returns what kept the last step from making or rotating the CA, or nil.
func (i *issuer) whyBlocked() error {
	return *cmp.Or(i.unusable.Load(), new(error))
}
