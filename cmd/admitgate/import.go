package main

import (
	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
	"github.com/admitgate/admitgate/services/cel"
)

func importCommand() *cobra.Command {
	options := gateway.ImportOptions{CompileCEL: cel.CheckParams}
	command := &cobra.Command{
		Use:   "import [FILE...]",
		Short: "Turn webhook configurations and the policies of other engines into Backends",
		Long: `Print an AdmissionBackend for each webhook and each policy in the files, or in
standard input. It takes:

  - Mutating and ValidatingWebhookConfigurations;
  - Mutating and ValidatingAdmissionPolicies, with their bindings and param objects;
  - Kyverno's ValidatingPolicies, MutatingPolicies, ClusterPolicies written in CEL,
    and PolicyExceptions;
  - Gatekeeper's constraints, with their ConstraintTemplates, and its Config,
    SyncSets and webhook configuration.

How each differs, and what cannot be carried over, goes to standard error. It does
not touch a cluster.

Exits with 0 if all were imported, 1 if something was left out, and 2 on an error.`,
		Example: `  kubectl get validatingwebhookconfiguration opa -o yaml | admitgate import --mode Warn > trial.yaml
  admitgate import policy.yaml binding.yaml params.yaml > backends.yaml
  admitgate import --exceptions-expire 2027-03-31 kyverno/*.yaml > backends.yaml`,
		RunE: func(command *cobra.Command, files []string) error {
			options.Files = files
			if len(files) == 0 {
				options.Files = []string{"-"}
			}
			complete, err := gateway.Import(options, command.InOrStdin(), command.OutOrStdout(), command.ErrOrStderr())
			if err == nil && !complete {
				return errNegative
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Mode, "mode", "Enforce", "mode of the Backends: Enforce, or Warn or Audit for a trial")
	flags.BoolVar(&options.Shared, "shared", false,
		"use the shared entries where possible: merged denials, but a wider outage while the gateway is down")
	flags.StringVar(&options.CELAddress, "cel-address", "",
		"plaintext address of a cel for the Backends of policies, in place of the bundled one")
	flags.StringVar(&options.ExceptionsExpire, "exceptions-expire", "",
		"`DATE` or RFC 3339 time at which imported exceptions end; without it they are left out")
	completeWords(command, "mode", "Enforce", "Warn", "Audit")
	return command
}
