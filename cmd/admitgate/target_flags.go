package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

const targetHelp = `It asks the first of these, and says on standard error which:

  1. the gateway whose --api-listen is ADDRESS;
  2. with -n, -l, --context or another of kubectl's flags, all replicas in the cluster;
  3. the gateway at ` + gateway.DefaultAPIAddress + `, if something listens there;
  4. all replicas in the cluster of the current context.

For a cluster you need the rights to list the gateway's Pods and to forward their ports.`

// targetFlags lets a command ask running gateways: it adds the argument ADDRESS and the flags that name a cluster's
// replicas. Call it after the command's own flags.
func targetFlags(command *cobra.Command, target *gateway.Target) {
	flags := command.Flags()
	own := map[string]bool{}
	flags.VisitAll(func(flag *pflag.Flag) { own[flag.Name] = true })
	flags.StringVarP(&target.Namespace, "namespace", "n", "",
		"the gateway's namespace (default: the context's if it has a gateway, else admitgate)")
	flags.StringVarP(&target.Selector, "selector", "l", gateway.DefaultPodSelector, "labels of the gateway's Pods")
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
