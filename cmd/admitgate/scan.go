package main

import (
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/admitgate/admitgate/gateway"
)

func scanCommand() *cobra.Command {
	var options gateway.ScanOptions
	command := &cobra.Command{
		Use:   "scan [--overlay PATH [--diff] | --backends PATH] [--mutations]",
		Short: "Judge the objects that a cluster already stores",
		Long: `List what the validators' rules cover, and judge it as dry runs with the gateway's
own dispatcher: by the cluster's Backends, by those with an overlay applied, or by
candidates alone. A denial counts in every mode.

Exits with 0 if nothing would be denied, 1 if something would, and 2 on an error,
which includes anything that could not be listed or judged. With --diff, 1 means
that a result changes, and with --mutations that an object would. With
--write-reports, denials are in the reports and do not make it 1.`,
		Example: `  admitgate scan --overlay changed.yaml --diff
  admitgate scan --mutations -n shop`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("as-group") && options.User == "" {
				options.User = gateway.DefaultScanUser
			}
			if term.IsTerminal(int(os.Stderr.Fd())) {
				options.Terminal = os.Stderr
			}
			clean, err := gateway.Scan(command.Context(), options, command.OutOrStdout())
			if err == nil && !clean && options.WriteReports == "" {
				return errNegative
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Backends, "backends", "",
		"file or folder of Backends, bindings and exceptions, in place of the cluster's")
	flags.StringVar(&options.Overlay, "overlay", "",
		"file or folder of Backends, bindings and exceptions that are added to the cluster's, or replace them by name")
	flags.BoolVar(&options.Diff, "diff", false, "show only what --overlay would newly deny or allow")
	flags.BoolVar(&options.Mutations, "mutations", false, "show what the mutators would change in what is stored")
	flags.StringVar(&options.BackendSelector, "backend-selector", "", "label selector among the cluster's Backends")
	flags.StringVarP(&options.Namespace, "namespace", "n", "", "scan only this namespace (default: all)")
	flags.StringVar(&options.GatewayNamespace, "gateway-namespace", "admitgate",
		"namespace of the gateway, which is exempt, and the default of caBundleFrom")
	flags.StringSliceVar(&options.ExemptNamespaces, "exempt-namespaces", gateway.DefaultExemptNamespaces(),
		"namespaces besides the gateway's that only Backends with includeExempt judge")
	flags.StringSliceVar(&options.SkipResources, "skip-resources", nil,
		"resources to leave out, such as events, deployments.apps or *.example.com")
	outputFlag(command, &options.Output, "table", "json", "policyreport")
	flags.StringVar(&options.WriteReports, "write-reports", "",
		"keep the results in the cluster, as PolicyReports of this `NAME`, and remove its stale ones")
	flags.StringVar(&options.ReportGroup, "report-group", "",
		"API of the reports: wgpolicyk8s.io or openreports.io (default: the first that the cluster serves)")
	completeWords(command, "report-group", "wgpolicyk8s.io", "openreports.io")
	flags.BoolVar(&options.ReportPasses, "report-passes", false, "give each allowed object a result in the reports")
	flags.StringVar(&options.User, "as", "",
		"user whom the backends see as the objects' writer; without one, rules about the writer are not judged")
	flags.StringSliceVar(&options.Groups, "as-group", []string{gateway.DefaultCheckGroup}, "that user's groups")
	flags.IntVar(&options.Concurrency, "concurrency", 8,
		"objects that are judged at once, and so calls in flight to one backend")
	dialFlags(flags, &options.Dial)
	useFlags(flags, &options.Use)
	kubeconfigFlags(command, &options.Kubeconfig)
	return command
}
