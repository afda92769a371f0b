// Package redirect lets a command reach Backends from outside their cluster: it
// sends their calls to other addresses, or to bundled backends in this process.
package redirect

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/dial"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// Options say which calls go where.
type Options struct {
	// Use holds FROM=TO. FROM is a Backend's name or address, and TO an address or a bundled backend's name.
	Use []string
	// Bundled sends the calls for each of the chart's addresses to its server.
	Bundled bool
}

// chartAddress captures RELEASE-NAME.
var chartAddress = regexp.MustCompile(`^([^.]+)\.[^.]+\.svc(?:\.[^:]+)?:9000$`)

// redirector is one use of Options.
type redirector struct {
	dialer *dial.Dialer
	hosts  map[string]string // the names in webhooks' certificates, by new URL
}

// Once is reconcile.Once for Backends that are redirected first. The notes say which were.
func Once(
	ctx context.Context, options Options, desired *source.Desired, dialer *dial.Dialer,
	use func(s *reconcile.Snapshot, notes []string) error,
) error {
	targets, err := options.targets(desired.Backends)
	if err != nil {
		return err
	}
	return options.activate(ctx, targets, desired, dialer, use)
}

// Both is Once for two sets of Backends. A FROM need fit only one of them.
func Both(
	ctx context.Context, options Options, first, second *source.Desired, dialer *dial.Dialer,
	use func(first, second *reconcile.Snapshot, notes []string) error,
) error {
	targets, err := options.targets(slices.Concat(first.Backends, second.Backends))
	if err != nil {
		return err
	}
	return options.activate(ctx, targets, first, dialer, func(a *reconcile.Snapshot, notes []string) error {
		return options.activate(ctx, targets, second, dialer, func(b *reconcile.Snapshot, more []string) error {
			return use(a, b, slices.Compact(slices.Sorted(slices.Values(slices.Concat(notes, more)))))
		})
	})
}

func (o *Options) activate(
	ctx context.Context, targets map[string]string, desired *source.Desired, dialer *dial.Dialer,
	use func(s *reconcile.Snapshot, notes []string) error,
) (err error) {
	r := &redirector{dialer: dialer, hosts: map[string]string{}}
	redirected := *desired
	redirected.Backends = slices.Clone(desired.Backends)
	moved := map[[2]string][]string{} // the Backends, by new and old address
	for i, b := range desired.Backends {
		to := cmp.Or(targets[b.Name], targets[addressOf(b)], o.bundledFor(b))
		if to == "" || b.Invalid != nil {
			continue
		}
		config := *b.AdmissionBackend
		config.Spec.Endpoint, err = r.endpoint(&b.Spec.Endpoint, to)
		if err == nil {
			err = config.Validate()
		}
		if err != nil {
			return fmt.Errorf("--use %s=%s: %w", b.Name, to, err)
		}
		redirected.Backends[i] = &source.Backend{AdmissionBackend: &config}
		if isBundled(to) {
			to = "this program's own " + to
		}
		move := [2]string{to, addressOf(b)}
		moved[move] = append(moved[move], b.Name)
	}
	var notes []string
	for move, names := range moved {
		notes = append(notes, fmt.Sprintf("The calls of %s went to %s, and not to %s.", strings.Join(names, ", "),
			move[0], move[1]))
	}
	slices.Sort(notes)
	return reconcile.Once(ctx, source.Fixed(redirected), r.dial, func(s *reconcile.Snapshot) error {
		return use(s, notes)
	})
}

// targets returns TO by FROM. A FROM that fits no Backend is an error, or a slip would call the
// backend that it was to spare.
func (o *Options) targets(backends []*source.Backend) (map[string]string, error) {
	targets := map[string]string{}
	for _, pair := range o.Use {
		from, to, _ := strings.Cut(pair, "=")
		switch {
		case from == "" || to == "":
			return nil, fmt.Errorf("--use %s: must be FROM=TO", pair)
		case targets[from] != "":
			return nil, fmt.Errorf("--use %s: %s is given twice", pair, from)
		case !isBundled(to) && !strings.Contains(to, ":"):
			return nil, fmt.Errorf("--use %s: %s is neither HOST:PORT nor one of %s", pair, to,
				strings.Join(apis.BundledNames(), ", "))
		case !slices.ContainsFunc(backends, func(b *source.Backend) bool {
			return b.Name == from || addressOf(b) == from
		}):
			return nil, fmt.Errorf("--use %s: no Backend has the name or address %s", pair, from)
		}
		targets[from] = to
	}
	return targets, nil
}

// bundledFor returns the server that the chart runs at a Backend's address, or "".
func (o *Options) bundledFor(b *source.Backend) string {
	parts := chartAddress.FindStringSubmatch(addressOf(b))
	if !o.Bundled || b.Spec.GRPC == nil || parts == nil {
		return ""
	}
	for _, name := range apis.BundledNames() {
		if strings.HasSuffix(parts[1], "-"+name) {
			return name
		}
	}
	return ""
}

func isBundled(name string) bool {
	return slices.Contains(apis.BundledNames(), name)
}

func addressOf(b *source.Backend) string {
	switch {
	case b.Invalid != nil:
		return ""
	case b.Spec.Bundled != "":
		return "bundled:" + b.Spec.Bundled
	case b.Spec.GRPC != nil:
		return b.Spec.GRPC.Address
	}
	return b.Spec.Webhook.Target().Host
}

// endpoint returns the one at to. An address must still show the certificate that the Backend asks for.
func (r *redirector) endpoint(old *apis.Endpoint, to string) (apis.Endpoint, error) {
	if isBundled(to) {
		server, err := r.dialer.Bundled.StartLocal(to)
		return apis.Endpoint{GRPC: server}, err
	}
	// Only a cluster has the certificates of issueTo, so without one the server is a local copy.
	if old.Bundled != "" || old.IssueTo() != nil && !r.dialer.HasCluster() {
		return apis.Endpoint{GRPC: &apis.GRPC{Address: to, Plaintext: true}}, nil
	}
	if old.Webhook != nil {
		target := old.Webhook.Target()
		host := target.Hostname()
		target.Host = to
		webhook := *old.Webhook
		webhook.Service = nil
		webhook.URL = target.String()
		r.hosts[webhook.URL] = host
		return apis.Endpoint{Webhook: &webhook}, nil
	}
	grpc := *old.GRPC
	grpc.Address = to
	if !grpc.Plaintext && old.IssueTo() == nil {
		grpc.TLS = new(*cmp.Or(grpc.TLS, &apis.TLS{}))
		if grpc.TLS.ServerName == "" && grpc.TLS.SPIFFEID == "" {
			grpc.TLS.ServerName, _, _ = net.SplitHostPort(old.GRPC.Address)
		}
	}
	return apis.Endpoint{GRPC: &grpc}, nil
}

func (r *redirector) dial(endpoint *apis.Endpoint) (backend.Connection, error) {
	if w := endpoint.Webhook; w != nil && r.hosts[w.URL] != "" {
		return r.dialer.DialForwarded(w, r.hosts[w.URL])
	}
	return r.dialer.Dial(endpoint)
}
