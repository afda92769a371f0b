package main

import (
	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
)

func statusCommand() *cobra.Command {
	var options gateway.StatusOptions
	command := &cobra.Command{
		Use:   "status [ADDRESS]",
		Short: "Show the backends as a running gateway sees them",
		Long: `Show the backends as a running gateway sees them. ADDRESS is that gateway's
--api-listen, by default ` + gateway.DefaultAPIAddress + ".",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			options.Address = append(args, gateway.DefaultAPIAddress)[0]
			return gateway.Status(command.Context(), options, command.OutOrStdout())
		},
	}
	command.Flags().StringVarP(&options.Output, "output", "o", "text", "text or json")
	return command
}
