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
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// maxScanConcurrency is the gateway's default limit on the calls in flight to one backend.
const maxScanConcurrency = 256

// ScanOptions are the flags of admitgate scan.
type ScanOptions struct {
	Kubeconfig       Kubeconfig
	Backends         string
	BackendSelector  string
	Namespace        string
	GatewayNamespace string
	ExemptNamespaces []string // besides GatewayNamespace
	SkipResources    []string
	Output           string
	WriteReports     string
	User             string
	Groups           []string
	Concurrency      int
	Dial             DialOptions
	Use              UseOptions
	// Terminal, if set, shows the progress.
	Terminal io.Writer
}

// Scan judges what a cluster stores, prints the result, and reports whether nothing
// would be denied. Whatever could not be listed or judged is printed too, and is an error.
func Scan(ctx context.Context, options ScanOptions, stdout io.Writer) (clean bool, err error) {
	if err := options.validate(); err != nil {
		return false, err
	}
	client, err := options.Kubeconfig.Connect()
	if err != nil {
		return false, fmt.Errorf("scan needs a cluster: %w", err)
	}
	var store *policyreport.Store
	if options.WriteReports != "" {
		store, err = policyreport.Open(ctx, client.Config, options.WriteReports, options.Namespace)
		if err != nil {
			return false, err
		}
	}
	report, err := options.scan(ctx, client)
	if err != nil {
		return false, err
	}

	reports := policyreport.New(report, cmp.Or(options.WriteReports, policyreport.DefaultOwner), options.Namespace,
		time.Now())
	write := report.WriteTable
	switch {
	case options.Output == "json":
		write = report.WriteJSON
	case options.Output == "policyreport":
		write = reports.WriteYAML
	case store != nil: // the results are in the reports, and stay out of a Pod's log
		write = report.WriteSummary
	}
	err = errors.Join(write(stdout), report.Err())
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

func (o *ScanOptions) scan(ctx context.Context, client *kube.Client) (report *scan.Report, err error) {
	log := slog.New(slog.DiscardHandler)
	desired, notes, err := o.desired(ctx, client)
	if err != nil {
		return nil, err
	}
	objects, err := serveInventory(&o.Dial, client)
	if err != nil {
		return nil, err
	}
	defer objects.Close()
	dialer, err := dial.New(o.Dial, client, o.GatewayNamespace, log)
	if err != nil {
		return nil, err
	}
	defer dialer.Close()
	progress, erase := showProgress(cmp.Or(o.Terminal, io.Discard))
	defer erase()
	options := scan.Options{
		Namespace:   o.Namespace,
		Exempt:      sets.List(sets.New(o.ExemptNamespaces...).Insert(o.GatewayNamespace).Delete("")),
		User:        &backendv1.UserInfo{Username: o.User, Groups: o.Groups},
		Concurrency: o.Concurrency,
		Quote:       o.WriteReports == "" && o.Output != "policyreport", // others read those
		Progress:    progress,
	}
	for _, name := range o.SkipResources {
		options.Skip = append(options.Skip, schema.ParseGroupResource(name))
	}
	err = redirect.Once(ctx, o.Use, desired, dialer, func(s *reconcile.Snapshot, redirected []string) error {
		report, err = scan.Run(ctx, client.Config, s, options)
		if err == nil {
			report.Notes = slices.Concat(report.Notes, notes, redirected)
		}
		return err
	})
	// A cluster whose last validator has gone still has reports to remove.
	if err == nil && len(report.Backends) == 0 && (o.WriteReports == "" || o.Backends != "") {
		return nil, fmt.Errorf("%s holds no Backend that validates", cmp.Or(o.Backends, "the cluster"))
	}
	return report, err
}

func (o *ScanOptions) desired(
	ctx context.Context, client *kube.Client,
) (desired *source.Desired, notes []string, err error) {
	cluster := source.ReadOnce(client, o.BackendSelector)
	if o.Backends != "" {
		return scan.FromFiles(ctx, &source.Files{Path: o.Backends}, cluster)
	}
	// A team's server must not be able to fail or slow the scan of a whole cluster.
	if o.Namespace == "" {
		desired, err = scan.FromCluster(ctx, cluster)
	} else {
		desired, err = scan.FromCluster(ctx, cluster, o.Namespace)
	}
	return desired, nil, err
}

// showProgress keeps one line of a terminal current.
func showProgress(terminal io.Writer) (progress func(resource string, objects int), erase func()) {
	const clearLine = "\r\x1b[K"
	pace := &rate.Sometimes{Interval: 100 * time.Millisecond}
	progress = func(resource string, objects int) {
		pace.Do(func() { _, _ = fmt.Fprintf(terminal, "%s%d objects, at %.50s", clearLine, objects, resource) })
	}
	return progress, func() { _, _ = io.WriteString(terminal, clearLine) }
}
