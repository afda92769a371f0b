package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/control/dial"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/gateway/internal/offline/redirect"
	"github.com/admitgate/admitgate/gateway/internal/offline/scan"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The defaults of CheckOptions, which are those of the API too.
const (
	DefaultCheckNamespace = check.DefaultNamespace
	DefaultCheckUser      = check.DefaultUser
	DefaultCheckGroup     = check.DefaultGroup
)

// UseOptions send the calls of some Backends elsewhere: they are the flags --use and --bundled.
type UseOptions = redirect.Options

// CheckOptions are the flags and arguments of admitgate check.
type CheckOptions struct {
	Backends  string
	Files     []string
	StdinName string
	Output    string
	Explain   bool
	Namespace string // if empty, that of the kubeconfig's context
	User      string
	Groups    []string
	Dial      DialOptions
	Use       UseOptions

	Recursive        bool
	Strict           bool
	Old              []string
	Kubeconfig       Kubeconfig // used only if it is explicit
	BackendSelector  string
	GatewayNamespace string
	ExemptNamespaces []string // besides GatewayNamespace; nil for the default ones
}

// Check decides the objects and captures in some files, prints the result, and reports whether all were allowed.
// A fail-closed failure is an error, not a denial. Without files it validates the Backends.
func Check(ctx context.Context, options CheckOptions, stdin io.Reader, stdout io.Writer) (allowed bool, err error) {
	write := map[string]func(*check.Report, io.Writer) error{
		"text":  (*check.Report).WriteText,
		"json":  (*check.Report).WriteJSON,
		"junit": (*check.Report).WriteJUnit,
		"sarif": (*check.Report).WriteSARIF,
	}[options.Output]
	switch {
	case write == nil:
		return false, fmt.Errorf("--output must be text, json, junit or sarif, not %q", options.Output)
	case options.Backends != "" && options.BackendSelector != "":
		return false, errors.New(
			"--backend-selector selects among the cluster's Backends, and cannot go with --backends")
	case len(options.Files) == 0 && (options.Recursive || options.Explain || len(options.Old) > 0):
		return false, errors.New("-R, --old and --explain need at least one FILE (- for standard input)")
	case options.Explain && options.Output == "text":
		write = (*check.Report).WriteExplanation
	}
	report, err := options.check(ctx, stdin)
	if err != nil {
		if options.Output == "junit" || options.Output == "sarif" { // CI uploads the file whatever the exit code.
			err = errors.Join(err, write(check.Unfinished(err), stdout))
		}
		return false, err
	}
	report.NameStdin(options.StdinName)
	if options.Strict {
		report.RequireComplete()
	}
	return report.Allowed, errors.Join(write(report, stdout), report.Err())
}

func (o *CheckOptions) check(ctx context.Context, stdin io.Reader) (report *check.Report, err error) {
	if o.Namespace == "" && o.Kubeconfig.Explicit() {
		o.Namespace, err = o.Kubeconfig.ContextNamespace()
		if err != nil {
			return nil, err
		}
	}
	run := check.Options{Simulation: o.simulation(), Exempt: o.exempt(), OmitSkipped: !o.Explain && o.Output != "json"}
	var client *kube.Client
	if o.Kubeconfig.Explicit() { // A CI job does not mean the cluster of its Pod or of its $KUBECONFIG.
		client, err = o.Kubeconfig.Connect()
		if err != nil {
			return nil, err
		}
		run.Cluster, err = check.NewCluster(client.Config)
		if err != nil {
			return nil, err
		}
	}
	documents, notes, err := manifest.ReadAsKubectl(o.Files, o.Recursive, stdin)
	if err != nil {
		return nil, err
	}
	var oldNotes []string
	run.Old, oldNotes, err = manifest.ReadAsKubectl(o.Old, o.Recursive, stdin)
	if err != nil {
		return nil, fmt.Errorf("--old: %w", err)
	}
	loaded, err := o.load(ctx, client, check.NamespacesOf(documents, o.Namespace))
	if err != nil {
		return nil, err
	}
	if needsInventory(loaded.desired) {
		if run.Inventory, err = serveInventory(&o.Dial, client); err != nil {
			return nil, err
		}
		defer run.Inventory.Close()
	}
	err = o.activate(ctx, client, loaded,
		func(s *reconcile.Snapshot, validated *check.Report, more []string) error {
			report = validated
			if len(o.Files) > 0 {
				// A Backend that only cannot be reached is left to its failure policy.
				if !s.Ready || validated.HasWrongBackend() {
					return validated.Err()
				}
				report, err = check.Run(ctx, s.Deciding(), documents, run)
			}
			if err == nil {
				report.Note(slices.Concat(notes, oldNotes, more, check.Idle(s))...)
				for _, note := range source.Unread(o.Backends) {
					report.Gap(note)
				}
				for _, name := range source.ToolFiles(o.Backends) {
					report.PassOverToolFile(name)
				}
			}
			return err
		})
	return report, err
}

func (o *CheckOptions) simulation() review.Simulation {
	return review.Simulation{Namespace: o.Namespace, User: &backendv1.UserInfo{Username: o.User, Groups: o.Groups}}
}

func (o *CheckOptions) exempt() []string {
	namespaces := slices.Clone(o.ExemptNamespaces)
	if namespaces == nil {
		namespaces = DefaultExemptNamespaces()
	}
	return slices.DeleteFunc(append(namespaces, o.GatewayNamespace), func(name string) bool { return name == "" })
}

// loadedBackends are the Backends that a command runs, with the files that they may come from and notes on them.
type loadedBackends struct {
	desired *source.Desired
	files   *source.Files
	notes   []string
}

// load reads the Backends. The client may be nil. With a cluster's Backends come its bindings in some namespaces.
func (o *CheckOptions) load(
	ctx context.Context, client *kube.Client, namespaces []string,
) (loaded loadedBackends, err error) {
	loaded.files = &source.Files{Path: o.Backends, Namespace: o.Namespace}
	switch {
	case client == nil:
		err = loaded.files.Load()
		loaded.desired = loaded.files.Desired()
	case o.Backends == "":
		loaded.desired, err = scan.FromCluster(ctx, source.ReadOnce(client, o.BackendSelector), namespaces...)
	default:
		loaded.desired, loaded.notes, err = scan.FromFiles(ctx, loaded.files, source.ReadOnce(client, ""))
	}
	if err == nil && len(loaded.desired.Backends) == 0 {
		err = fmt.Errorf("%s holds no Backend", cmp.Or(o.Backends, "the cluster"))
	}
	return loaded, err
}

// activate connects to the Backends, and calls use with them, their validation and some notes. The client may be nil.
func (o *CheckOptions) activate(
	ctx context.Context, client *kube.Client, loaded loadedBackends,
	use func(*reconcile.Snapshot, *check.Report, []string) error,
) error {
	dialer, err := dial.New(o.Dial, client, o.GatewayNamespace, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer dialer.Close()
	return redirect.Once(ctx, o.Use, loaded.desired, dialer, func(s *reconcile.Snapshot, redirected []string) error {
		return use(s, check.Validate(s, loaded.files.Written()), slices.Concat(loaded.notes, redirected))
	})
}
