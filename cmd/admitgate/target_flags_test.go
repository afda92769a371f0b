package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
)

func TestAnyFlagForAClusterRulesOutTheLocalGateway(t *testing.T) {
	for args, want := range map[string]string{
		"":             "local 127.0.0.1:9091",
		"-o json":      "local 127.0.0.1:9091",
		"host:1":       "host:1 local",
		"-n gate":      "local",
		"-l a=b":       "local",
		"--context a":  "local",
		"--as jo":      "local",
		"host:1 -n ns": "--namespace is for the replicas of a cluster, and cannot go with an ADDRESS",
	} {
		var target gateway.Target
		command := &cobra.Command{Run: func(*cobra.Command, []string) {}, SilenceErrors: true, SilenceUsage: true}
		outputFlag(command, new(string), "text", "json")
		targetFlags(command, &target)
		command.SetArgs(append([]string{}, strings.Fields(args)...))
		err := command.Execute()
		got := strings.TrimSpace(target.Address + " local " + target.LocalAddress)
		if err != nil {
			got = fmt.Sprint(err)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}
