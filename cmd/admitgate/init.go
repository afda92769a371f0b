package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/internal/version"
	"github.com/admitgate/admitgate/services/scaffold"
)

func initCommand() *cobra.Command {
	var language string
	command := &cobra.Command{
		Use:   "init --lang go|python|node DIR",
		Short: "Write the project of a new server",
		Long: `Write the project of a new server into DIR, which also gives it its name. The
project has a validator, a mutator, a unit test, contract cases, a Containerfile,
an AdmissionBackend and values for the backend chart. It uses the SDK of this
program's release. If one of the files exists, the command writes nothing.`,
		Example: "  admitgate init --lang python image-policy",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" || language == "" {
				return errors.New("init needs --lang go, python or node, and one DIR")
			}
			origin := scaffold.Origin{Release: version.Release(), Module: version.Module()}
			paths, err := scaffold.Write(args[0], language, origin)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "%s\n\nThe next steps are in %s.\n", strings.Join(paths, "\n"),
				filepath.Join(args[0], "README.md"))
			return err
		},
	}
	command.Flags().StringVar(&language, "lang", "", "Write the server in this `LANGUAGE`: go, python or node.")
	completeWords(command, "lang", "go", "python", "node")
	return command
}
