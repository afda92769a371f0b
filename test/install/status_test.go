package install

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestTheOffSwitchWorksAfterARefusedEdit(t *testing.T) {
	r := running(t)
	r.enforce(r.scripted("guard", no+core("configmaps")))
	r.apply(r.scripted("guard", "misspelt: true"))
	r.await("guard", "Ready", "ParamsRefused")
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "guard: refused")

	r.kubectl("patch", "admissionbackend", "guard", "--type=merge", `--patch={"spec": {"mode": "Audit"}}`)
	harness.Eventually(t, func() error { return r.try("ConfigMap", "a").Err() })
	harness.WantText(t, r.await("guard", "Ready", "ParamsRefused"), "generation 1 stays in force, but in mode Audit")
	r.awaitEntries("validating", ignoreEntry)

	r.gateway.Kill()
	r.start()
	r.try("ConfigMap", "a").OK(t)
	r.kubectl("patch", "admissionbackend", "guard", "--type=merge", `--patch={"spec": {"mode": "Enforce"}}`)
	harness.Eventually(t, func() error { return harness.Lacks(r.try("ConfigMap", "a").Stderr, "guard: refused") })
}

func TestABackendThatNeedsALaterGatewayIsNotCalled(t *testing.T) {
	r := running(t)
	r.enforce(r.scripted("guard", core("configmaps")))
	r.backend.Kill()
	upgraded := harness.Command{
		Path: harness.Binary(t, "test/scripted"), Args: []string{"--listen", r.backend.Address, "--include", "99"},
	}.Start(t)
	harness.Eventually(t, func() error {
		return harness.Lacks(r.await("guard", "Ready", "BackendNotReady"), "include: 99 is not known")
	})
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "guard", "include: 99 is not known")
	if calls := upgraded.Log.Find("call"); len(calls) > 0 {
		t.Errorf("it was called: %v", calls)
	}
}

func TestEachBackendHasItsOwnSeriesForAsLongAsItExists(t *testing.T) {
	r := running(t)
	r.enforce(r.scripted("watcher", core("configmaps"), "mode: Audit"))
	r.apply((&harness.Backend{Address: "127.0.0.1:1"}).Manifest("undeployed"))
	r.await("undeployed", "Ready", "BackendNotReady")
	r.try("ConfigMap", "a").OK(t)
	r.gateway.WaitMetric(t, 1, "admitgate_audit_events_total", "result", "evaluated")
	page := func() string {
		text, err := r.gateway.Get("/metrics")
		harness.Check(t, err)
		return string(text)
	}
	harness.WantText(t, page(), "admitgate_config_current 1", `admitgate_backend_ready{backend="undeployed"} 0`,
		`admitgate_backend_ready{backend="watcher"} 1`)

	r.kubectl("delete", "admissionbackends", "--all")
	harness.Eventually(t, func() error {
		if _, series, found := strings.Cut(page(), `backend="`); found {
			return fmt.Errorf("a series is left for %.100s", series)
		}
		return nil
	})
}

func TestHelmWaitsForABackend(t *testing.T) {
	r := stopped(t)
	r.backend = harness.StartScripted(t)
	dir := t.TempDir()
	harness.WriteFile(t, filepath.Join(dir, "Chart.yaml"), "{apiVersion: v2, name: policies, version: 1.0.0}")
	helm := func(timeout, params string) harness.Result {
		harness.WriteFile(t, filepath.Join(dir, "templates/backend.yaml"), r.scripted("guard", params))
		return r.Helm(t, "upgrade", "--install", "policies", dir, "--wait", "--timeout", timeout, withoutOpenAPI)
	}
	t.Cleanup(func() { r.Helm(t, "uninstall", "policies").OK(t) })
	// Helm names what it waits for only if it has read the status within its timeout, which a stall can prevent.
	wantHelmRefusal := func(timeout, params, state string) {
		t.Helper()
		harness.Eventually(t, func() error {
			result := helm(timeout, params)
			harness.WantRefusal(t, result)
			return harness.Lacks(result.Stderr, "guard", state)
		})
	}
	wantHelmRefusal("1s", no+core("configmaps"), "InProgress")
	r.start()
	helm("80s", no+core("serviceaccounts")).OK(t)
	harness.WantRefusal(t, r.try("ServiceAccount", "a"), "guard: refused")
	wantHelmRefusal("5s", "misspelt: true", "Failed")
	r.await("guard", "Stalled", "ParamsRefused")
}

func TestAProxyThatAnswers404IsNoBackend(t *testing.T) {
	r := running(t)
	proxy := httptest.NewUnstartedServer(http.NotFoundHandler())
	proxy.Config.Protocols = &http.Protocols{}
	proxy.Config.Protocols.SetUnencryptedHTTP2(true)
	proxy.Start()
	defer proxy.Close()
	r.apply((&harness.Backend{Address: proxy.Listener.Addr().String()}).Manifest("pinned", "roles: [Validator]",
		core("configmaps")))
	harness.WantText(t, r.await("pinned", "Ready", "BackendNotReady"), "404")
}

func TestAStatusFieldOfALaterReleaseIsIgnored(t *testing.T) {
	r := running(t)
	const crd = "crd/admissionbackends.admitgate.io"
	const field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/later"
	r.enforce(r.scripted("guard", no+core("configmaps")))
	r.gateway.Kill()
	r.kubectl("patch", crd, "--type=json", "--field-manager=helm",
		`--patch=[{"op": "add", "path": "`+field+`", "value": {"type": "string"}}]`)
	t.Cleanup(func() {
		r.kubectl("patch", crd, "--type=json", "--field-manager=helm",
			`--patch=[{"op": "remove", "path": "`+field+`"}]`)
	})
	harness.Eventually(t, func() error {
		return harness.Lacks(r.kubectl("patch", "admissionbackend", "guard", "--subresource=status", "--type=merge",
			`--patch={"status": {"later": "x"}}`, "--output=yaml"), "later: x")
	})
	r.start()
	if log := r.gateway.Log.Find("Backend not applied"); len(log) > 0 {
		t.Errorf("got %v", log)
	}
	r.enforce(r.scripted("guard", no+core("secrets")))
	harness.WantRefusal(t, r.try("Secret", "a"), "guard: refused")
}

func TestABackendThatNoGatewaySelectsIsNotReady(t *testing.T) {
	r := stopped(t)
	r.start("--listen", r.serviceAddress(), "--backend-selector", "!retired")
	r.enforce(r.scripted("guard", no+core("configmaps")))
	r.kubectl("label", "admissionbackend", "guard", "retired=true")
	r.await("guard", "Ready", "NotSelected")
	r.kubectl("label", "admissionbackend", "guard", "retired-")
	harness.WantText(t, r.await("guard", "Ready", "InForce"), "only while the Lease admitgate/admitgate is renewed")

	// The same while nobody leads.
	r.apply(r.scripted("broken", "misspelt: true", "mode: Audit"))
	r.await("broken", "Ready", "ParamsRefused")
	r.gateway.Kill()
	r.kubectl("label", "admissionbackend", "guard", "broken", "retired=true")
	r.start("--listen", r.serviceAddress(), "--backend-selector", "!retired")
	r.await("guard", "Ready", "NotSelected")
	// A false Ready goes too. Another gateway that selects the Backend would otherwise not write its own again.
	r.await("broken", "Ready", "NotSelected")
}
