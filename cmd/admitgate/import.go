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
		Short: "Turn webhook configurations and the policies of other engines into backends",
		Long: `Print an AdmissionBackend for each webhook and each policy in the files, or in
standard input. The command does not touch a cluster. It takes these objects:

  - MutatingWebhookConfigurations and ValidatingWebhookConfigurations.
  - MutatingAdmissionPolicies and ValidatingAdmissionPolicies, with the objects
    that bind them and those that hold their params.
  - Kyverno's ValidatingPolicies, MutatingPolicies, ClusterPolicies written in
    CEL, and PolicyExceptions.
  - Gatekeeper's constraints, ConstraintTemplates, Config, SyncSets and webhook
    configuration.

It says on standard error what behaves differently and what it left out. It exits
with 0 if all were imported, 1 if something was left out, and 2 on an error.`,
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
	flags.StringVar(&options.Mode, "mode", "Enforce",
		"Give the backends this `MODE`: Enforce, or Warn or Audit for a trial.")
	flags.BoolVar(&options.Shared, "shared", false,
		"Use the shared webhook entries where possible. Denials are then merged, but more is refused while the "+
			"gateway is down.")
	flags.StringVar(&options.CELAddress, "cel-address", "",
		"Send policies to the cel server at this plaintext `ADDRESS`, and not to the bundled one.")
	flags.StringVar(&options.ExceptionsExpire, "exceptions-expire", "",
		"End imported exceptions at this `DATE` or RFC 3339 time. Without it, they are left out.")
	completeWords(command, "mode", "Enforce", "Warn", "Audit")
	return command
}
