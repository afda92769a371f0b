package main

import (
	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
)

func statusCommand() *cobra.Command {
	var options gateway.StatusOptions
	command := &cobra.Command{
		Use:   "status [ADDRESS]",
		Short: "Show the backends of the running gateways, with recent latency, denials and failures",
		Long: `Show the backends of the running gateways, with their latency, denials and
failures in the last five minutes, and how often each shadow agreed.

The command asks the first of these, and says on standard error which it was:

  1. The gateway whose --api-listen is ADDRESS.
  2. All replicas in the cluster, if you give -n, -l or one of kubectl's flags.
  3. The gateway at ` + gateway.DefaultAPIAddress + `, if something listens there.
  4. All replicas in the cluster of the current context.

In a cluster you need the rights to list the gateway's Pods and to forward their
ports. If a replica gives no answer, the command shows the others and exits with 2.`,
		Example: "  admitgate status -n admitgate",
		RunE: func(command *cobra.Command, _ []string) error {
			return gateway.Status(command.Context(), options, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	outputFlag(command, &options.Output, "text", "json")
	targetFlags(command, &options.Target)
	return command
}
