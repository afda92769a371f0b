package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
	"github.com/admitgate/admitgate/services/cel"
)

func testCommand() *cobra.Command {
	options := gateway.TestOptions{CompileCEL: cel.CheckParams}
	command := &cobra.Command{
		Use:   "test [--backends PATH] CASES...",
		Short: "Run cases with expected outcomes through all Backends",
		Long: `Take each case through all the Backends in PATH, as a dry run with the gateway's own
dispatcher, and compare the outcome with the expected one. CASES are files, or
folders, which are read to any depth.

CASES can also be the test files of another engine: a kyverno-test.yaml, or a
suite.yaml of Gatekeeper. Their policies are then imported, or with --backends
taken from an earlier import.

Exits with 0 if all pass, 1 if one fails, and 2 on an error, which includes a
suite with no case, and a Backend that is wrong or cannot be reached.`,
		Example: "  admitgate test --backends policies cases\n  admitgate test kyverno-test.yaml",
		RunE: func(command *cobra.Command, cases []string) error {
			options.Cases = cases
			if len(cases) == 0 {
				return errors.New("test needs at least one file or folder of cases")
			}
			passed, err := gateway.Test(command.Context(), options, command.InOrStdin(), command.OutOrStdout())
			if err == nil && !passed {
				return errNegative
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Backends, "backends", "", "file or folder of Backends, bindings and exceptions")
	outputFlag(command, &options.Output, "text", "junit")
	flags.StringVar(&options.User, "as", gateway.DefaultCheckUser, "user who writes the cases' manifests")
	flags.StringSliceVar(&options.Groups, "as-group", []string{gateway.DefaultCheckGroup}, "that user's groups")
	flags.StringVar(&options.GatewayNamespace, "gateway-namespace", "admitgate", "the gateway's, which is exempt")
	flags.StringSliceVar(&options.ExemptNamespaces, "exempt-namespaces", gateway.DefaultExemptNamespaces(),
		"the other namespaces in which only Backends with includeExempt are called")
	contextFlags(command, &options.Kubeconfig,
		"kubeconfig `FILE` of a cluster that look-ups and the authorizer see too, besides each case's objects")
	dialFlags(flags, &options.Dial)
	useFlags(flags, &options.Use)
	return command
}
