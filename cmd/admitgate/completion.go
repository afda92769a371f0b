package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
)

// completionTimeout is how long a cluster that does not answer can block a shell.
const completionTimeout = 15 * time.Second

// outputFlag adds -o with two or more formats, of which the first is the default.
func outputFlag(command *cobra.Command, output *string, formats ...string) {
	last := len(formats) - 1
	command.Flags().StringVarP(output, "output", "o", formats[0],
		"Print in this `FORMAT`: "+strings.Join(formats[:last], ", ")+" or "+formats[last]+".")
	completeWords(command, "output", formats...)
}

// completeWords lets a shell complete a flag with fixed values.
func completeWords(command *cobra.Command, flag string, words ...string) {
	completeFlag(command, flag, func(*cobra.Command) ([]string, error) { return words, nil })
}

// completeFromCluster lets a shell complete those of a command's flags that name a Namespace or a backend.
func completeFromCluster(command *cobra.Command, kubeconfig *gateway.Kubeconfig) {
	for flag, list := range map[string]func(context.Context, gateway.Kubeconfig) ([]string, error){
		"namespace": gateway.NamespaceNames, "gateway-namespace": gateway.NamespaceNames,
		"backend": gateway.BackendNames,
	} {
		if command.Flags().Lookup(flag) == nil {
			continue
		}
		completeFlag(command, flag, func(command *cobra.Command) ([]string, error) {
			ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
			defer cancel()
			return list(ctx, *kubeconfig)
		})
	}
}

// completeFlag lets a shell complete a flag with the values that list returns. After an error it offers none.
func completeFlag(command *cobra.Command, flag string, list func(*cobra.Command) ([]string, error)) {
	complete := func(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		values, err := list(command)
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		var matching []string
		for _, value := range values {
			if strings.HasPrefix(value, prefix) {
				matching = append(matching, value)
			}
		}
		return matching, cobra.ShellCompDirectiveNoFileComp
	}
	if err := command.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // The command has no such flag.
	}
}
