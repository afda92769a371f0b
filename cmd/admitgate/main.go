// Command admitgate is an admission gateway for Kubernetes, and the tools that go with it.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/internal/version"
)

// errNegative is the answer "no" of a command that ran well: it exits with 1, and an error with 2.
var errNegative = errors.New("negative result")

func main() {
	root := rootCommand()
	adaptToProgramName(root, os.Args)
	switch err := root.Execute(); {
	case errors.Is(err, errNegative):
		os.Exit(1)
	case err != nil:
		fmt.Fprintln(os.Stderr, "admitgate:", err)
		os.Exit(2)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "admitgate",
		Short:         "An admission gateway for Kubernetes",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(serveCommand(), checkCommand(), testCommand(), scanCommand(), contractCommand(), importCommand(),
		initCommand(), statusCommand(), captureCommand(), whyCommand())
	return root
}
