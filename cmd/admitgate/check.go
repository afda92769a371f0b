package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
)

func checkCommand() *cobra.Command {
	var options gateway.CheckOptions
	command := &cobra.Command{
		Use:   "check (--backends PATH | --kubeconfig FILE | --context NAME) [FILE...]",
		Short: "Decide manifests, AdmissionReviews or captures as dry runs, or validate backends",
		Long: `Decide manifests, AdmissionReviews or captures as the gateway would, as dry runs.
A FILE can be a folder, or - for standard input. With no FILE, the command only
validates the backends.

It exits with 0 if all are admitted, 1 if one is denied, and 2 on an error. An
invalid backend is an error, and so is the failure of a fail-closed one.`,
		Example: "  admitgate check --backends policies --strict -R manifests",
		RunE: func(command *cobra.Command, files []string) error {
			options.Files = files
			if options.Backends == "" && !options.Kubeconfig.Explicit() {
				return errors.New("check needs --backends PATH, or a cluster: --kubeconfig FILE or --context NAME")
			}
			if options.Kubeconfig.Explicit() && !command.Flags().Changed("namespace") {
				options.Namespace = ""
			}
			allowed, err := gateway.Check(command.Context(), options, command.InOrStdin(), command.OutOrStdout())
			if err == nil && !allowed {
				return errNegative
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Backends, "backends", "",
		"Read the backends, bindings and exceptions from the file or folder `PATH`.")
	outputFlag(command, &options.Output, "text", "json", "junit", "sarif")
	flags.StringVar(&options.StdinName, "stdin-name", "",
		"In junit and sarif, report the objects of standard input at this `FILE`, such as a kustomization.yaml.")
	flags.BoolVar(&options.Explain, "explain", false,
		"Show which backends were skipped and why, and each call's patch, findings and time.")
	flags.StringVarP(&options.Namespace, "namespace", "n", gateway.DefaultCheckNamespace,
		"Put manifests that name no namespace in this `NAMESPACE`. With a cluster, the default is the context's.")
	flags.StringVar(&options.User, "as", gateway.DefaultCheckUser, "Send manifests as writes by this `USER`.")
	flags.StringSliceVar(&options.Groups, "as-group", []string{gateway.DefaultCheckGroup},
		"Put the user of --as in these `GROUPS`.")
	flags.BoolVarP(&options.Recursive, "recursive", "R", false, "Read the folders inside a folder too.")
	flags.BoolVar(&options.Strict, "strict", false,
		"Exit with 2 if no object was judged, or if a backend failed open or lacked information.")
	flags.StringArrayVar(&options.Old, "old", nil,
		"Take the objects in the file or folder `PATH` as stored. A manifest for one of them is an UPDATE.")
	contextFlags(command, &options.Kubeconfig,
		"Use the backends, bindings, exceptions, Namespaces and stored objects of the cluster in this `FILE`.")
	flags.StringVar(&options.BackendSelector, "backend-selector", "",
		"Use only those of the cluster's backends whose labels match this `SELECTOR`.")
	flags.StringVar(&options.GatewayNamespace, "gateway-namespace", "admitgate",
		"Take this as the gateway's `NAMESPACE`, which is exempt, and is the default of caBundleFrom.")
	flags.StringSliceVar(&options.ExemptNamespaces, "exempt-namespaces", gateway.DefaultExemptNamespaces(),
		"Exempt these `NAMESPACES` as well as the gateway's own.")
	dialFlags(flags, &options.Dial)
	useFlags(flags, &options.Use)
	return command
}
