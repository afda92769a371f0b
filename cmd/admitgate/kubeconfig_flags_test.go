package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
	"github.com/admitgate/admitgate/internal/harness"
)

// writeKubeconfig writes a kubeconfig whose one context, cluster and namespace have the given name.
func writeKubeconfig(t *testing.T, name string) string {
	return harness.WriteFile(t, filepath.Join(t.TempDir(), name), strings.ReplaceAll(`
current-context: NAME
contexts: [{name: NAME, context: {cluster: NAME, namespace: NAME}}]
clusters: [{name: NAME, cluster: {server: "https://127.0.0.1:1/NAME"}}]`, "NAME", name))
}

func TestKubeconfigIsFoundAsKubectlFindsIt(t *testing.T) {
	a, b := writeKubeconfig(t, "a"), writeKubeconfig(t, "b")
	both := a + string(os.PathListSeparator) + b
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for _, c := range []struct{ variable, args, want string }{
		{both, "", "https://127.0.0.1:1/a in a"},
		{both, "--context=b", "https://127.0.0.1:1/b in b"},
		{both, "--cluster=b --as=jo", "https://127.0.0.1:1/b in a as jo"},
		{both, "--user=mine", "https://127.0.0.1:1/a in a"},
		{a, "--kubeconfig=" + b, "https://127.0.0.1:1/b in b"},
		{a, "--context=b", "cannot use the cluster"},
		{a, "--kubeconfig=" + a + ".lost", "no such file"},
		{os.DevNull, "", "there is no current context"},
	} {
		t.Setenv("KUBECONFIG", c.variable)
		var kubeconfig gateway.Kubeconfig
		command := &cobra.Command{}
		command.Flags().String("user", "", "the command's own flag")
		kubeconfigFlags(command, &kubeconfig)
		harness.Check(t, command.ParseFlags(strings.Fields(c.args)))
		client, err := kubeconfig.Connect()
		got := fmt.Sprint(err)
		if err == nil {
			namespace, err := kubeconfig.ContextNamespace()
			harness.Check(t, err)
			got = fmt.Sprintf("%s in %s as %s", client.Config.Host, namespace, client.Config.Impersonate.UserName)
		}
		harness.WantText(t, got, c.want)
	}
}

func TestCheckIgnoresTheKubeconfigUnlessTold(t *testing.T) {
	t.Setenv("KUBECONFIG", writeKubeconfig(t, "a"))
	command := checkCommand()
	command.SetArgs([]string{})
	command.SilenceErrors, command.SilenceUsage = true, true
	harness.WantText(t, fmt.Sprint(command.Execute()), "check needs --backends PATH")
}
