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
		Use:   "scan [--backends PATH]",
		Short: "Judge the objects that a cluster already stores",
		Long: `List what the validators' rules cover, and judge it as dry runs with the gateway's
own dispatcher: by the cluster's Backends, or by the candidates in PATH. A denial
counts in every mode.

Exits with 0 if nothing would be denied, 1 if something would, and 2 on an error,
which includes anything that could not be listed or judged. With --write-reports,
denials are in the reports and do not make it 1.`,
		Example: "  admitgate scan --backends candidate.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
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
	flags.StringVar(&options.User, "as", "admitgate-scan", "user whom the backends see as the objects' writer")
	flags.StringSliceVar(&options.Groups, "as-group", []string{gateway.DefaultCheckGroup}, "that user's groups")
	flags.IntVar(&options.Concurrency, "concurrency", 8,
		"objects that are judged at once, and so calls in flight to one backend")
	dialFlags(flags, &options.Dial)
	useFlags(flags, &options.Use)
	kubeconfigFlags(command, &options.Kubeconfig)
	return command
}
