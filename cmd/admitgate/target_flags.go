package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

// targetFlags lets a command ask running gateways: it adds the argument ADDRESS and the flags that name a cluster's
// replicas. Call it after the command's own flags.
func targetFlags(command *cobra.Command, target *gateway.Target) {
	flags := command.Flags()
	own := map[string]bool{}
	flags.VisitAll(func(flag *pflag.Flag) { own[flag.Name] = true })
	flags.StringVarP(&target.Namespace, "namespace", "n", "",
		"Look for the gateway in this `NAMESPACE`. The default is the context's if it has a gateway, or else "+
			"admitgate.")
	flags.StringVarP(&target.Selector, "selector", "l", gateway.DefaultPodSelector,
		"Find the gateway's Pods by these `LABELS`.")
	kubeconfigFlags(command, &target.Kubeconfig)

	command.Args = cobra.MaximumNArgs(1)
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		var clusterFlag string
		flags.Visit(func(flag *pflag.Flag) {
			if !own[flag.Name] {
				clusterFlag = flag.Name
			}
		})
		switch {
		case len(args) > 0 && clusterFlag != "":
			return fmt.Errorf("--%s is for the replicas of a cluster, and cannot go with an ADDRESS", clusterFlag)
		case len(args) > 0:
			target.Address = args[0]
		case clusterFlag == "":
			target.LocalAddress = gateway.DefaultAPIAddress
		}
		return nil
	}
}
