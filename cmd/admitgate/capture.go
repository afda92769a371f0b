package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
)

func captureCommand() *cobra.Command {
	var options gateway.CaptureOptions
	command := &cobra.Command{
		Use:   "capture [ADDRESS]",
		Short: "Fetch the denied, failed and differing reviews that the running gateways keep",
		Long: `List the reviews that gateways with --capture-bytes have kept, and with -o save each
as a file for check, test and contract.

` + targetHelp,
		Example: "  admitgate capture -n admitgate --backend replicas --denied -o captures",
		RunE: func(command *cobra.Command, _ []string) error {
			if options.Dir == "-" {
				return errors.New("--output must be a folder: captures are not written to standard output")
			}
			// Catch the signals, so that no file is left half written.
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return gateway.Capture(ctx, options, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Backend, "backend", "",
		"only those in which the Backend of this `NAME` denied, failed or differed")
	flags.BoolVar(&options.Denied, "denied", false, "only denials, enforced or not")
	flags.BoolVarP(&options.Follow, "follow", "f", false, "then wait for new ones, until interrupted")
	flags.StringVarP(&options.Dir, "output", "o", "", "write a file for each into this `DIR`")
	targetFlags(command, &options.Target)
	return command
}
