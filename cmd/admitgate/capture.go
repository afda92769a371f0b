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
		Long: `List the reviews that gateways with --capture-bytes have kept: denials in any mode
that were not waived, failed calls, and a shadow's differences. The command finds
the gateways as "admitgate status" does. If a replica gives no answer, it fetches
from the others and exits with 2.`,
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
		"List only the reviews in which the backend `NAME` denied, failed or differed.")
	flags.BoolVar(&options.Denied, "denied", false, "List only denials, in any mode.")
	flags.BoolVarP(&options.Follow, "follow", "f", false, "Go on listing new reviews until interrupted.")
	flags.StringVarP(&options.Dir, "output", "o", "",

		"Save each review in `DIR`, as a file for check, test and contract. Existing files are left alone.")
	targetFlags(command, &options.Target)
	return command
}
