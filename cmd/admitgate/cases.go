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
		Short: "Run cases with expected outcomes through all backends",
		Long: `Decide each case as the gateway would, as a dry run, and compare the outcome with
the expected one. CASES are files, or folders that are read to any depth.

A kyverno-test.yaml or a Gatekeeper suite.yaml works too. Its policies are then
imported, unless --backends names an earlier import.

The command exits with 0 if all cases pass, 1 if one fails, and 2 on an error. A
suite with no case is an error, and so is an invalid or unreachable backend.`,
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
	flags.StringVar(&options.Backends, "backends", "",
		"Read the backends, bindings and exceptions from the file or folder `PATH`.")
	outputFlag(command, &options.Output, "text", "junit")
	flags.StringVar(&options.User, "as", gateway.DefaultCheckUser, "Send manifests as writes by this `USER`.")
	flags.StringSliceVar(&options.Groups, "as-group", []string{gateway.DefaultCheckGroup},
		"Put the user of --as in these `GROUPS`.")
	flags.StringVar(&options.GatewayNamespace, "gateway-namespace", "admitgate",
		"Take this as the gateway's `NAMESPACE`, which is exempt, and is the default of caBundleFrom.")
	flags.StringSliceVar(&options.ExemptNamespaces, "exempt-namespaces", gateway.DefaultExemptNamespaces(),
		"Exempt these `NAMESPACES` as well as the gateway's own.")
	contextFlags(command, &options.Kubeconfig,
		"Let look-ups and the authorizer see the cluster in this `FILE`, as well as each case's objects.")
	dialFlags(flags, &options.Dial)
	useFlags(flags, &options.Use)
	return command
}
