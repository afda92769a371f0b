package capture

import (
	"os"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestAFollowedScaleIsReplayedFromItsCaptureAlone(t *testing.T) {
	c := shared.Get(t)
	c.Objects.CreateNamespaces(t, "followed")
	c.Kubectl(t, "-n", "followed", "create", "deployment", "web", "--image=heavy", "--save-config").OK(t)
	cel := harness.StartBundled(t, "cel")
	g := serve(t, c, cel.Manifest("cap", patient, "params: {validations: [{name: cap, matchRules: "+
		rule("apps", "deployments", "UPDATE")+", expression: object.spec.replicas < 3, "+
		`messageExpression: "'too many of ' + object.spec.template.spec.containers[0].image"}]}`))
	awaitRefusal(t, c, "too many of heavy", "-n", "followed", "scale", "deployment/web", "--replicas=5",
		"--dry-run=server")

	var files []string
	harness.Eventually(t, func() error {
		files = fetch(t, g)
		return harness.Lacks(strings.Join(files, " "), "deployments-scale")
	})
	file := files[0]
	harness.WantText(t, admitgate(t, "check", "--backends", g.BackendsFile, file).Stdout,
		"cap: denied: too many of heavy")
	harness.WantText(t, admitgate(t, "test", "--backends", g.BackendsFile, file).OK(t), "Passed 1 of 1")
	harness.WantText(t,
		admitgate(t, "contract", cel.Address, "--plaintext", "--params", g.BackendsFile, "--cases", file).Stdout,
		"passed         example.outcome")

	text, err := os.ReadFile(file)
	harness.Check(t, err)
	_, parent, _ := strings.Cut(string(text), "\nparent:")
	parent, _, _ = strings.Cut(parent, "\nmanifest:")
	if strings.Contains(parent, "last-applied-configuration") || strings.Contains(parent, "managedFields") {
		t.Errorf("the parent is:%s", parent)
	}
}
