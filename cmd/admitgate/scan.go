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
		Long: `Judge the objects that a cluster already stores as the gateway would, as dry runs.
A denial counts in every mode. You need the rights to get Namespaces, and to list
admitgate's kinds, ReplicaSets, Jobs and what the match rules cover.

The command exits with 0 if nothing would be denied, 1 if something would, and 2
if anything could not be listed or judged, or on another error. With --diff, 1
means that a result changes. With --mutations, it means that an object would
change. With --write-reports, a denial does not change the exit code.`,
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
		"Use the backends, bindings and exceptions in the file or folder `PATH`, and not the cluster's.")
	flags.StringVar(&options.Overlay, "overlay", "",
		"Add the backends, bindings and exceptions in `PATH` to the cluster's, replacing those of the same name.")
	flags.BoolVar(&options.Diff, "diff", false, "Show only what --overlay would newly deny or allow.")
	flags.BoolVar(&options.Mutations, "mutations", false, "Show what the mutators would change in the stored objects.")
	flags.StringVar(&options.BackendSelector, "backend-selector", "",
		"Use only those of the cluster's backends whose labels match this `SELECTOR`.")
	flags.StringVarP(&options.Namespace, "namespace", "n", "", "Scan only this `NAMESPACE`. The default is all.")
	flags.StringVar(&options.GatewayNamespace, "gateway-namespace", "admitgate",
		"Take this as the gateway's `NAMESPACE`, which is exempt, and is the default of caBundleFrom.")
	flags.StringSliceVar(&options.ExemptNamespaces, "exempt-namespaces", gateway.DefaultExemptNamespaces(),
		"Exempt these `NAMESPACES` as well as the gateway's own.")
	flags.StringSliceVar(&options.SkipResources, "skip-resources", nil,
		"Leave out these `RESOURCES`, such as events, deployments.apps or *.example.com.")
	outputFlag(command, &options.Output, "table", "json", "policyreport")
	flags.StringVar(&options.WriteReports, "write-reports", "",
		"Store the results in the cluster as reports with this `NAME`, and delete its stale reports.")
	flags.StringVar(&options.ReportGroup, "report-group", "",
		"Write reports of this API `GROUP`: wgpolicyk8s.io or openreports.io. The default is the first that the "+
			"cluster serves.")
	completeWords(command, "report-group", "wgpolicyk8s.io", "openreports.io")
	flags.BoolVar(&options.ReportPasses, "report-passes", false,
		"Give each allowed object a result in the reports too.")
	flags.StringVar(&options.User, "as", "",
		"Show the backends this `USER` as the writer. Without it, rules about the writer are not judged.")
	flags.StringSliceVar(&options.Groups, "as-group", []string{gateway.DefaultCheckGroup},
		"Put the user of --as in these `GROUPS`.")
	flags.IntVar(&options.Concurrency, "concurrency", 8, "Judge this many objects at once.")
	dialFlags(flags, &options.Dial)
	useFlags(flags, &options.Use)
	kubeconfigFlags(command, &options.Kubeconfig)
	return command
}
