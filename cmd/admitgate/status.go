package main

import (
	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
)

func statusCommand() *cobra.Command {
	var options gateway.StatusOptions
	command := &cobra.Command{
		Use:   "status [ADDRESS]",
		Short: "Show the backends as the running gateways see them, with recent latency, denials and failures",
		Long: `Show the backends as the running gateways see them, their latency, denials and
failures in the last five minutes, and how often each shadow agreed.

` + targetHelp + `

Exits with 2 if a replica gave no answer, after it has shown the others.`,
		Example: "  admitgate status -n admitgate",
		RunE: func(command *cobra.Command, _ []string) error {
			return gateway.Status(command.Context(), options, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	outputFlag(command, &options.Output, "text", "json")
	targetFlags(command, &options.Target)
	return command
}
