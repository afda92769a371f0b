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
		Short: "Decide manifests, AdmissionReviews or captures as dry runs, or validate Backends",
		Long: `Decide manifests, AdmissionReviews or captures as dry runs, with the gateway's own
dispatcher and the Backends in PATH, or those of a cluster. A FILE can be a folder,
or - for standard input. With no FILE, validate the Backends.

Exits with 0 if all are allowed, 1 if one is denied, and 2 on an error, which
includes a wrong Backend and the failure of a fail-closed one.`,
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
	flags.StringVar(&options.Backends, "backends", "", "file or folder of Backends, bindings and exceptions")
	outputFlag(command, &options.Output, "text", "json", "junit", "sarif")
	flags.StringVar(&options.StdinName, "stdin-name", "",
		"`FILE` at which junit and sarif place the objects of standard input, such as a kustomization.yaml")
	flags.BoolVar(&options.Explain, "explain", false,
		"show every step: who was skipped and why, and each patch, finding and time")
	flags.StringVarP(&options.Namespace, "namespace", "n", gateway.DefaultCheckNamespace,
		"namespace of manifests that name none; with a cluster the default is the context's")
	flags.StringVar(&options.User, "as", gateway.DefaultCheckUser, "user who creates the manifests")
	flags.StringSliceVar(&options.Groups, "as-group", []string{gateway.DefaultCheckGroup}, "that user's groups")
	flags.BoolVarP(&options.Recursive, "recursive", "R", false, "read the folders inside a folder too")
	flags.BoolVar(&options.Strict, "strict", false,
		"exit with 2 if no object was judged, or a Backend failed open or lacked information")
	flags.StringArrayVar(&options.Old, "old", nil,
		"`FILE` or folder of the objects as they are stored; a manifest for one of them is an UPDATE")
	contextFlags(command, &options.Kubeconfig,
		"kubeconfig `FILE` of the cluster whose Backends, bindings, exceptions, Namespaces and stored objects count")
	flags.StringVar(&options.BackendSelector, "backend-selector", "", "label selector among the cluster's Backends")
	flags.StringVar(&options.GatewayNamespace, "gateway-namespace", "admitgate",
		"namespace of the gateway, which is exempt, and the default of caBundleFrom")
	flags.StringSliceVar(&options.ExemptNamespaces, "exempt-namespaces", gateway.DefaultExemptNamespaces(),
		"the cluster's other exempt namespaces")
	dialFlags(flags, &options.Dial)
	useFlags(flags, &options.Use)
	return command
}
