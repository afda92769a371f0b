//go:build release

package node

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

// testCommands runs status and capture through the real kubelet's port forwarding, as the release's kubectl plugin.
// It needs a refusal by the Backend registry in the last five minutes.
func (n node) testCommands(t *testing.T, folder release.Folder) {
	plugin := filepath.Join(folder.Programs(t), "kubectl-admitgate")
	pods := strings.Fields(n.Kubectl(t, "get", "pods", "--namespace=admitgate",
		"--selector=app.kubernetes.io/component=gateway", "--output=jsonpath={.items[*].metadata.name}").OK(t))
	n.retry(t, "status shows every replica", func() error {
		result := n.Command(plugin, "status", "--namespace=admitgate").Run(t)
		if err := result.Err(); err != nil {
			return err
		}
		return harness.Lacks(result.Stdout, append(pods, "the slowest first", "(total)")...)
	})
	n.retry(t, "capture shows the refusal", func() error {
		result := n.Command(plugin, "capture", "--namespace=admitgate", "--backend=registry").Run(t)
		if err := result.Err(); err != nil {
			return err
		}
		return harness.Lacks(result.Stdout, "default/foreign", registryDenial)
	})
	n.retry(t, "status works inside a Pod", func() error {
		result := n.Kubectl(t, "exec", "--namespace=admitgate", pods[0], "--", "/admitgate", "status")
		return harness.Lacks(result.Stderr+result.Stdout, "Asking only the gateway at 127.0.0.1:9091", "pod-security")
	})
}
