package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/admitgate/admitgate/gateway"
)

// kubeconfigFlags adds kubectl's flags for the connection to a command that needs a cluster. Call it after the
// command's own flags, which keep their names. -n is left to the command, since its meaning and default differ.
func kubeconfigFlags(command *cobra.Command, kubeconfig *gateway.Kubeconfig) {
	contextFlags(command, kubeconfig,
		"Use the cluster in this `FILE`, and not that of $KUBECONFIG, ~/.kube/config or the Pod. kubectl's other "+
			"connection flags, such as --server and --token, work too.")
	completeFromCluster(command, kubeconfig)

	flags := command.Flags()
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace.LongName = ""
	if flags.Lookup(clientcmd.FlagImpersonate) != nil { // The other two are of no use without --as.
		names.AuthOverrideFlags.ImpersonateUID.LongName = ""
		names.AuthOverrideFlags.ImpersonateGroups.LongName = ""
	}
	rare := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&kubeconfig.Overrides, rare, names)
	rare.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true }) // As in kubectl, they stay out of a command's help.
	flags.AddFlagSet(rare)                                       // It skips the names that are taken.
}

// contextFlags adds only --kubeconfig and --context, for a command that is offline without them.
func contextFlags(command *cobra.Command, kubeconfig *gateway.Kubeconfig, usage string) {
	flags := command.Flags()
	flags.StringVar(&kubeconfig.File, clientcmd.RecommendedConfigPathFlag, "", usage)
	flags.StringVar(&kubeconfig.Overrides.CurrentContext, clientcmd.FlagContext, "",
		"Use the context with this `NAME`, from --kubeconfig, $KUBECONFIG or ~/.kube/config.")
	completeFlag(command, clientcmd.FlagContext, func(*cobra.Command) ([]string, error) {
		return kubeconfig.Contexts()
	})
}
