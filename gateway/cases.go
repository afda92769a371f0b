package gateway

import (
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
	"github.com/admitgate/admitgate/gateway/internal/offline/gatekeeper"
	"github.com/admitgate/admitgate/gateway/internal/offline/kyverno"
	"github.com/admitgate/admitgate/gateway/internal/offline/migration"
	"github.com/admitgate/admitgate/gateway/internal/offline/redirect"
	"github.com/admitgate/admitgate/internal/cases"
	"github.com/admitgate/admitgate/internal/manifest"
)

// testFormats are the test files of other policy engines that test takes.
var testFormats = []migration.Format{kyverno.TestFile, gatekeeper.Suite}

// TestOptions are the flags and arguments of admitgate test.
type TestOptions struct {
	Backends string
	Cases    []string
	Output   string
	User     string
	Groups   []string
	Dial     DialOptions
	Use      UseOptions

	GatewayNamespace string
	ExemptNamespaces []string // besides GatewayNamespace; nil for the default ones
	// Kubeconfig, if explicit, names a cluster that answers the look-ups and access checks beyond a case's objects.
	Kubeconfig Kubeconfig
	// CompileCEL returns why cel would refuse some params.
	CompileCEL func(params []byte) error
}

// Test takes cases through all the Backends, prints the result, and reports whether each
// had its expected outcome. A Backend that is wrong or cannot be reached is an error.
func Test(ctx context.Context, options TestOptions, stdin io.Reader, stdout io.Writer) (passed bool, err error) {
	write := map[string]func(*check.Suite, io.Writer) error{
		"text": (*check.Suite).WriteText, "junit": (*check.Suite).WriteJUnit,
	}[options.Output]
	if write == nil {
		return false, fmt.Errorf("--output must be text or junit, not %q", options.Output)
	}
	suite, err := options.run(ctx, stdin)
	if err != nil {
		if options.Output == "junit" { // CI uploads the file whatever the exit code.
			err = errors.Join(err, check.WriteUnfinishedSuite(stdout, err))
		}
		return false, err
	}
	return suite.Failed() == 0, write(suite, stdout)
}

func (o *TestOptions) run(ctx context.Context, stdin io.Reader) (_ *check.Suite, err error) {
	asCheck := CheckOptions{
		Backends: o.Backends, Namespace: DefaultCheckNamespace, User: o.User, Groups: o.Groups,
		Dial: o.Dial, Use: o.Use,
		GatewayNamespace: o.GatewayNamespace, ExemptNamespaces: o.ExemptNamespaces,
	}
	run := check.Options{Simulation: asCheck.simulation(), Exempt: asCheck.exempt()}
	var client *kube.Client
	if o.Kubeconfig.Explicit() {
		if client, err = o.Kubeconfig.Connect(); err != nil {
			return nil, err
		}
	}
	names, unread, err := manifest.Expand(o.Cases, true)
	if err != nil {
		return nil, err
	}
	documents, err := manifest.ReadFiles(migration.SelectFiles(names, o.Cases, testFormats), stdin)
	if err != nil {
		return nil, err
	}
	if migration.HasTestFile(documents, testFormats) {
		runner := migration.Runner{Formats: testFormats, Importers: importFormats, Check: run}
		runner.Import.CompileCEL = o.CompileCEL
		return asCheck.runForeignTests(ctx, client, documents, runner)
	}
	return asCheck.runCases(ctx, client, documents, run, unread)
}

// runCases runs cases in admitgate's own format. The notes are printed after them.
// The client, which may be nil, is only for look-ups.
func (o *CheckOptions) runCases(
	ctx context.Context, client *kube.Client, documents []manifest.Document, run check.Options, notes []string,
) (suite *check.Suite, err error) {
	if o.Backends == "" {
		return nil, errors.New("test needs --backends PATH, unless the cases are another engine's test files")
	}
	all, err := cases.Parse(documents, &run.Simulation)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, errors.New("there is no case")
	}
	loaded, err := o.load(ctx, nil, nil)
	if err != nil {
		return nil, err
	}
	if needsInventory(loaded.desired) {
		if run.Inventory, err = serveInventory(&o.Dial, client); err != nil {
			return nil, err
		}
		defer run.Inventory.Close()
	}
	err = o.activate(ctx, nil, loaded, func(s *reconcile.Snapshot, validated *check.Report, _ []string) error {
		if err := validated.Err(); err != nil {
			return err
		}
		suite, err = check.Test(ctx, s.Deciding(), all, run)
		if err == nil {
			suite.Note(slices.Concat(notes, source.Unread(o.Backends), check.Idle(s))...)
		}
		return err
	})
	return suite, err
}

// runForeignTests runs the test files of other engines against what import makes of their policies.
func (o *CheckOptions) runForeignTests(
	ctx context.Context, client *kube.Client, documents []manifest.Document, runner migration.Runner,
) (*check.Suite, error) {
	if o.Backends != "" {
		files := &source.Files{Path: o.Backends, Namespace: o.Namespace}
		if err := files.Load(); err != nil {
			return nil, err
		}
		runner.Deployed = files.Desired()
	}
	// The tests share the bundled backends, which may start before the test whose policy needs look-ups is imported.
	objects, err := serveInventory(&o.Dial, client)
	if err != nil {
		return nil, err
	}
	defer objects.Close()
	runner.Check.Inventory = objects
	dialer, err := dial.New(o.Dial, nil, o.GatewayNamespace, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer dialer.Close()
	runner.Activate = func(ctx context.Context, desired *source.Desired, with func(*reconcile.Snapshot) error) error {
		return redirect.Once(ctx, o.Use, desired, dialer, func(s *reconcile.Snapshot, _ []string) error {
			return with(s)
		})
	}
	return runner.Run(ctx, documents)
}
