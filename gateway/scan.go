package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/admitgate/admitgate/gateway/internal/control/dial"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/offline/policyreport"
	"github.com/admitgate/admitgate/gateway/internal/offline/redirect"
	"github.com/admitgate/admitgate/gateway/internal/offline/scan"
	"github.com/admitgate/admitgate/proto/admitgate/backend/requester"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// maxScanConcurrency is the gateway's default limit on the calls in flight to one backend.
	maxScanConcurrency = 256
	// DefaultScanUser is the name of the writer if none is given.
	DefaultScanUser = "admitgate-scan"
)

// ScanOptions are the flags of admitgate scan.
type ScanOptions struct {
	Kubeconfig       Kubeconfig
	Backends         string
	Overlay          string
	Diff             bool
	Mutations        bool
	BackendSelector  string
	Namespace        string
	GatewayNamespace string
	ExemptNamespaces []string // besides GatewayNamespace
	SkipResources    []string
	Output           string
	WriteReports     string
	ReportGroup      string
	ReportPasses     bool
	User             string // if empty, the writer is not known
	Groups           []string
	Concurrency      int
	Dial             DialOptions
	Use              UseOptions
	// Terminal, if set, shows the progress.
	Terminal io.Writer
}

// Scan judges what a cluster stores, prints the result, and reports whether nothing
// would be denied or changed. Whatever could not be listed or judged is printed too, and is an error.
func Scan(ctx context.Context, options ScanOptions, stdout io.Writer) (clean bool, err error) {
	if err := options.validate(); err != nil {
		return false, err
	}
	client, err := options.Kubeconfig.Connect()
	if err != nil {
		return false, fmt.Errorf("scan needs a cluster: %w", err)
	}
	if options.Diff {
		return options.printDiff(ctx, client, stdout)
	}
	return options.printReport(ctx, client, stdout)
}

func (o *ScanOptions) printDiff(ctx context.Context, client *kube.Client, stdout io.Writer) (clean bool, err error) {
	overlay, err := o.readOverlay(ctx, client)
	if err != nil {
		return false, err
	}
	var diff *scan.Diff
	looksUp := needsInventory(overlay.Cluster) || needsInventory(overlay.Merged())
	err = o.withDialer(client, looksUp, func(dialer *dial.Dialer, options scan.Options) error {
		return redirect.Both(ctx, o.Use, overlay.Cluster, overlay.Merged(), dialer,
			func(before, after *reconcile.Snapshot, redirected []string) error {
				diff, err = scan.Compare(ctx, client.Config, before, after, overlay.Touched(), options)
				if err == nil {
					diff.Notes = slices.Concat(diff.Notes, source.Unread(o.Overlay), redirected)
				}
				return err
			})
	})
	if err != nil {
		return false, err
	}
	write := diff.WriteTable
	if o.Output == "json" {
		write = diff.WriteJSON
	}
	return diff.Clean(), errors.Join(write(stdout), diff.Err())
}

// printReport also writes the cluster's reports, if the options say so.
func (o *ScanOptions) printReport(ctx context.Context, client *kube.Client, stdout io.Writer) (clean bool, err error) {
	candidates := policyreport.APIs(o.ReportGroup)
	api := candidates[0]
	var store *policyreport.Store
	if o.WriteReports != "" {
		store, err = policyreport.Open(ctx, client.Config, candidates, o.WriteReports, o.Namespace)
		if err != nil {
			return false, err
		}
		api = store.API
	}
	report, err := o.scan(ctx, client)
	if err != nil {
		return false, err
	}

	reports := policyreport.New(report, api, cmp.Or(o.WriteReports, policyreport.DefaultOwner), o.Namespace, time.Now())
	write := report.WriteTable
	switch {
	case o.Output == "json":
		write = report.WriteJSON
	case o.Output == "policyreport":
		write = reports.WriteYAML
	case store != nil: // the results are in the reports, and stay out of a Pod's log
		write = report.WriteSummary
	}
	var incomplete error
	switch {
	case store == nil:
		incomplete = report.Err()
	case o.Namespace != "":
		incomplete = report.GapErr()
	default: // A team finds its binding's errors in its reports, and cannot fail the Job.
		incomplete = report.GapErrWithoutTeams()
	}
	err = errors.Join(write(stdout), incomplete)
	if store != nil {
		err = errors.Join(err, store.Write(ctx, reports))
	}
	return report.Clean(), err
}

func (o *ScanOptions) validate() error {
	_, selectorErr := labels.Parse(o.BackendSelector)
	switch {
	case !slices.Contains([]string{"table", "json", "policyreport"}, o.Output):
		return fmt.Errorf("--output must be table, json or policyreport, not %q", o.Output)
	case o.Concurrency < 1 || o.Concurrency > maxScanConcurrency:
		return fmt.Errorf("--concurrency must be from 1 to %d", maxScanConcurrency)
	case o.Backends != "" && o.BackendSelector != "":
		return errors.New("--backend-selector selects among the cluster's Backends, and cannot go with --backends")
	case selectorErr != nil:
		return fmt.Errorf("--backend-selector: %w", selectorErr)
	case o.Overlay != "" && o.Backends != "":
		return errors.New("--overlay cannot go with --backends, which leaves out the cluster's Backends")
	case o.Diff && o.Overlay == "":
		return errors.New("--diff needs --overlay PATH")
	case o.Diff && o.Mutations:
		return errors.New("--diff compares validators, and cannot go with --mutations")
	case o.WriteReports != "" && (o.Overlay != "" || o.Mutations):
		return errors.New("--write-reports cannot go with --overlay or --mutations: it would replace the real reports")
	case o.Output == "policyreport" && (o.Diff || o.Mutations):
		return errors.New("--diff and --mutations are printed as a table or as JSON")
	case len(policyreport.APIs(o.ReportGroup)) == 0:
		return fmt.Errorf("--report-group must be wgpolicyk8s.io or openreports.io, not %q", o.ReportGroup)
	case (o.ReportPasses || o.ReportGroup != "") && !o.makesReports():
		return errors.New("--report-passes and --report-group need --write-reports or -o policyreport")
	}
	for flag, name := range map[string]string{
		"namespace": o.Namespace, "gateway-namespace": o.GatewayNamespace, "write-reports": o.WriteReports,
	} {
		problems := validation.IsDNS1123Label(name)
		if name != "" && len(problems) > 0 {
			return fmt.Errorf("--%s: %s", flag, problems[0])
		}
	}
	return nil
}

func (o *ScanOptions) makesReports() bool {
	return o.WriteReports != "" || o.Output == "policyreport"
}

func (o *ScanOptions) scan(ctx context.Context, client *kube.Client) (report *scan.Report, err error) {
	var desired *source.Desired
	var notes []string
	var added sets.Set[string]
	if o.Backends != "" {
		files := &source.Files{Path: o.Backends, Namespace: o.Namespace}
		if desired, notes, err = scan.FromFiles(ctx, files, source.ReadOnce(client, "")); err != nil {
			return nil, err
		}
	} else {
		overlay, err := o.readOverlay(ctx, client)
		if err != nil {
			return nil, err
		}
		desired, added = overlay.Merged(), overlay.Added()
	}
	err = o.withDialer(client, needsInventory(desired), func(dialer *dial.Dialer, options scan.Options) error {
		return redirect.Once(ctx, o.Use, desired, dialer, func(s *reconcile.Snapshot, redirected []string) error {
			if o.Mutations {
				report, err = scan.Mutations(ctx, client.Config, s, added, options)
			} else {
				report, err = scan.Run(ctx, client.Config, s, options)
			}
			if err == nil {
				unread := source.Unread(cmp.Or(o.Backends, o.Overlay))
				report.Notes = slices.Concat(report.Notes, notes, unread, redirected)
			}
			return err
		})
	})
	// A cluster whose last validator has gone still has reports to remove.
	if err == nil && len(report.Backends) == 0 && (o.WriteReports == "" || o.Backends != "") {
		role := "validates"
		if o.Mutations {
			role = "mutates"
		}
		return nil, fmt.Errorf("%s holds no Backend that %s", cmp.Or(o.Backends, "the cluster"), role)
	}
	return report, err
}

// readOverlay reads the cluster's Backends, bindings and exceptions, and those of --overlay if it is given.
func (o *ScanOptions) readOverlay(ctx context.Context, client *kube.Client) (scan.Overlay, error) {
	applied := &source.Desired{}
	if o.Overlay != "" {
		files := &source.Files{Path: o.Overlay, Namespace: o.Namespace}
		if err := files.Load(); err != nil {
			return scan.Overlay{}, err
		}
		applied = files.Desired()
		if len(applied.Backends)+len(applied.Bindings)+len(applied.Exceptions) == 0 {
			return scan.Overlay{}, fmt.Errorf("%s holds no Backend, binding or exception", o.Overlay)
		}
	}
	return scan.ReadOverlay(ctx, client.Config, source.ReadOnce(client, o.BackendSelector), applied, o.Namespace)
}

// withDialer calls use with the way to the backends and the options of the scan, and shows the progress meanwhile.
// If looksUp is set, it serves the cluster's objects to the backends too.
func (o *ScanOptions) withDialer(client *kube.Client, looksUp bool, use func(*dial.Dialer, scan.Options) error) error {
	if looksUp {
		objects, err := serveInventory(&o.Dial, client)
		if err != nil {
			return err
		}
		defer objects.Close()
	}
	dialer, err := dial.New(o.Dial, client, o.GatewayNamespace, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer dialer.Close()
	progress, erase := showProgress(cmp.Or(o.Terminal, io.Discard))
	defer erase()
	options := scan.Options{
		Namespace:   o.Namespace,
		Exempt:      sets.List(sets.New(o.ExemptNamespaces...).Insert(o.GatewayNamespace).Delete("")),
		User:        &backendv1.UserInfo{Username: cmp.Or(o.User, DefaultScanUser), Groups: o.Groups},
		Concurrency: o.Concurrency,
		Quote:       !o.makesReports(), // others read those
		ListAllowed: o.ReportPasses,
		Progress:    progress,
	}
	if o.User == "" {
		options.User.Extra = map[string]*backendv1.ExtraValue{requester.UnknownKey: {Values: []string{"true"}}}
	}
	for _, name := range o.SkipResources {
		options.Skip = append(options.Skip, schema.ParseGroupResource(name))
	}
	return use(dialer, options)
}

// showProgress keeps one line of a terminal current.
func showProgress(terminal io.Writer) (progress func(resource string, objects int), erase func()) {
	const clearLine = "\r\x1b[K"
	pace := &rate.Sometimes{Interval: 100 * time.Millisecond}
	progress = func(resource string, objects int) {
		pace.Do(func() { _, _ = fmt.Fprintf(terminal, "%s%d objects, at %s", clearLine, objects, resource) })
	}
	return progress, func() { _, _ = io.WriteString(terminal, clearLine) }
}
