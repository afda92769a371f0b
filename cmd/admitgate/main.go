// Command admitgate is an admission gateway for Kubernetes, and the tools that go with it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// errNegative is the answer "no" of a command that ran well: it exits with 1, and an error with 2.
var errNegative = errors.New("negative result")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	root := &cobra.Command{
		Use:           "admitgate",
		Short:         "An admission gateway for Kubernetes",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(serveCommand(), checkCommand(), contractCommand(), importCommand(), statusCommand())
	switch err := root.ExecuteContext(ctx); {
	case errors.Is(err, errNegative):
		os.Exit(1)
	case err != nil:
		fmt.Fprintln(os.Stderr, "admitgate:", err)
		os.Exit(2)
	}
}
