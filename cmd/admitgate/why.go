package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
)

func whyCommand() *cobra.Command {
	var options gateway.WhyOptions
	command := &cobra.Command{
		Use:   "why [KIND[/NAME]]",
		Short: "Show which writes were refused or failed open, and why",
		Long: `Show which writes were refused or failed open, and why. The command reads the
gateway's Events with your own rights. If you may create exceptions, it also
prints the one that would waive the latest denial. With -o yaml it prints only
that.`,
		Example: `  # Why does this Deployment have no Pods?
  admitgate why -n shop deployment/web

  # What got in while a backend was down?
  admitgate why -A --failed-open --backend images`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			options.Object = strings.Join(args, "/")
			return gateway.Why(command.Context(), options, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	flags := command.Flags()
	flags.StringVarP(&options.Namespace, "namespace", "n", "",
		"Look in this `NAMESPACE`. The default is the context's.")
	flags.BoolVarP(&options.AllNamespaces, "all-namespaces", "A", false,
		"Look in all namespaces, and at cluster-scoped objects.")
	flags.StringVar(&options.User, "user", "", "Show only the writes of this `USER`.")
	flags.StringVar(&options.Backend, "backend", "", "Show only the results of the backend `NAME`.")
	flags.DurationVar(&options.Since, "since", 0, "Show only what was last seen within this time, such as 30m.")
	flags.BoolVar(&options.FailedOpen, "failed-open", false,
		"Show only the writes that were admitted although a call failed.")
	flags.StringVar(&options.GatewayNamespace, "gateway-namespace", "admitgate",
		"Look for the Events of cluster-scoped objects in this `NAMESPACE`, which is the gateway's.")
	outputFlag(command, &options.Output, "text", "json", "yaml")
	kubeconfigFlags(command, &options.Kubeconfig)
	return command
}
