// Package policies compares the policies of Kubernetes and of Kyverno with the Backends that import makes of them.
package policies

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	"github.com/admitgate/admitgate/test/internal/release"
)

// write is a request that is sent as a dry run, if it can be one.
type write struct {
	method, path, body string
	// want is a part of the native outcome's text, or all of it for one that is allowed.
	want string
}

// outcome is what the client sees, less the prefixes that name a policy or a Backend.
type outcome struct {
	code   int32
	reason metav1.StatusReason
	// message holds the warnings of a write that is allowed.
	message string
}

func (o outcome) String() string {
	if o.code == 0 {
		return strings.TrimSpace(allowed + " " + o.message)
	}
	return fmt.Sprint(o.code, " ", o.message)
}

var (
	denialPrefix = regexp.MustCompile(`^.*?(ValidatingAdmissionPolicy '\S+' with binding '\S+' denied ` +
		`request|admission webhook "\S+" denied the request: [a-z0-9-]+): `)
	warningPrefix = regexp.MustCompile(
		`^(Validation failed for ValidatingAdmissionPolicy '\S+' with binding '\S+'|[a-z0-9-]+(: would deny)?): `)
)

func (w write) send(ctx context.Context, client rest.Interface) (o outcome, err error) {
	request := client.Verb(w.method).AbsPath(w.path).SetHeader("Content-Type", "application/json")
	if !strings.HasSuffix(w.path, "/exec") {
		request.Param("dryRun", metav1.DryRunAll)
	}
	if w.method == http.MethodPatch {
		request.SetHeader("Content-Type", "application/merge-patch+json")
	}
	if w.body != "" {
		body, err := yaml.YAMLToJSON([]byte(w.body))
		if err != nil {
			return o, err
		}
		request.Body(body)
	}
	result := request.Do(ctx)
	if refusal, ok := errors.AsType[*apierrors.StatusError](result.Error()); ok {
		status := refusal.Status()
		return outcome{status.Code, status.Reason, denialPrefix.ReplaceAllString(status.Message, "")}, nil
	}
	var warnings []string
	for _, warning := range result.Warnings() {
		warnings = append(warnings, warningPrefix.ReplaceAllString(warning.Text, ""))
	}
	return outcome{message: strings.Join(warnings, " ")}, result.Error()
}

// fits reports whether an outcome is the one that the write wants.
func (w write) fits(got outcome) bool {
	return got.String() == w.want || w.want != allowed && strings.Contains(got.String(), w.want)
}

// rig is an apiserver, with a gateway that has no Backend yet and cel.
type rig struct {
	*cluster.Cluster
	client rest.Interface
	cel    *harness.Backend
}

func start(t *testing.T) *rig {
	t.Helper()
	auditPolicy := harness.WriteFile(t, filepath.Join(t.TempDir(), "audit.yaml"),
		"---\n{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived], rules: [{level: Metadata, "+
			"namespaces: [annotated]}]}")
	c := cluster.Start(t, "--audit-policy-file="+auditPolicy, "--feature-gates=MutatingAdmissionPolicy=true",
		"--runtime-config=admissionregistration.k8s.io/v1beta1=true")
	c.Objects.CreateNamespaces(t, "admitgate")
	c.Objects.CreateFiles(t, "testdata/crd.yaml")
	c.InstallCRDs(t)
	c.StartGateway(t, harness.GatewayOptions{NoCertDir: true})
	return &rig{
		Cluster: c, client: c.Client.CoreV1().RESTClient(),
		cel: harness.StartBackend(t, harness.Command{
			Path: harness.Binary(t, "cmd/admitgate-backend"),
			Args: []string{"cel", "--plaintext", "--kubeconfig", c.Kubeconfig},
		}),
	}
}

// await sends the writes until each outcome is right, and returns them.
func (r *rig) await(t *testing.T, writes []write, check func(i int, got outcome) (want string, ok bool)) []outcome {
	t.Helper()
	outcomes := make([]outcome, len(writes))
	harness.Eventually(t, func() error {
		var wrong []error
		for i, w := range writes {
			var err error
			outcomes[i], err = w.send(t.Context(), r.client)
			harness.Check(t, err)
			if want, ok := check(i, outcomes[i]); !ok {
				wrong = append(wrong, fmt.Errorf("%s %s %.100s\n\tgot  %s (%s)\n\twant %s", w.method, w.path, w.body,
					outcomes[i], outcomes[i].reason, want))
			}
		}
		return errors.Join(wrong...)
	})
	return outcomes
}

func (r *rig) awaitAuditAnnotation(t *testing.T, pattern string) {
	t.Helper()
	annotation := regexp.MustCompile(pattern)
	harness.Eventually(t, func() error {
		if !annotation.Match(r.AuditLog(t)) {
			return fmt.Errorf("the audit log lacks %s", pattern)
		}
		return nil
	})
}

func (r *rig) runImport(t *testing.T, input string, flags ...string) harness.Result {
	t.Helper()
	return harness.Command{
		Path: harness.Binary(t, "cmd/admitgate"),
		Args: append([]string{"import", "--cel-address", r.cel.Address}, flags...), Stdin: input,
	}.Run(t)
}

// awaitReady reads all Backends at once, where kubectl wait would watch each in turn.
func (r *rig) awaitReady(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error {
		backends, err := release.Backend("").In(r.Cluster).List(t.Context(), metav1.ListOptions{})
		harness.Check(t, err)
		for _, b := range backends.Items {
			if ready := release.ReadyOf(&b); ready.Status != metav1.ConditionTrue {
				return fmt.Errorf("%s is not ready: %+v", b.GetName(), ready)
			}
		}
		return nil
	})
}

func TestImportedPoliciesDoWhatTheyDidNatively(t *testing.T) {
	r := start(t)
	// Each part keeps to namespaces of its own.
	t.Run("Kyverno", r.testKyverno)
	t.Run("mutating", r.testMutating)
	t.Run("validating", r.testValidating)
	r.Kubectl(t, "delete", "admissionbackends", "--all", "--wait=false").OK(t)
	t.Run("Gatekeeper", r.testAGatekeeperConstraint)
}

func (r *rig) testValidating(t *testing.T) {
	var namespaces, native string
	var writes []write
	const namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}\n"
	for name, labels := range moreNamespaces {
		namespaces += fmt.Sprintf(namespace, name, labels)
	}
	for _, c := range cases {
		if moreNamespaces[c.name] == "" {
			namespaces += fmt.Sprintf(namespace, c.name, "case: "+c.name)
		}
		native += c.manifests()
		writes = append(writes, c.writes...)
	}
	r.Objects.Create(t, namespaces).OK(t)
	r.Objects.CreateFiles(t, "testdata/stored.yaml")
	r.Kubectl(t, "delete", "configmap", "terminating", "--namespace=updates", "--wait=false").OK(t)

	r.Objects.Create(t, native).OK(t)
	natively := r.await(t, writes, func(i int, got outcome) (string, bool) {
		return writes[i].want, writes[i].fits(got)
	})
	r.awaitAuditAnnotation(t, `"annotated/size":"has 2"`)
	exported := r.Kubectl(t, "get",
		"validatingadmissionpolicies,validatingadmissionpolicybindings,configmaps,limits.example.com",
		"--all-namespaces", "--output=yaml").OK(t)

	// From here on, only a Backend can deny or warn. An exec that is admitted finds no Pod.
	r.Objects.Delete(t, native).OK(t)
	r.await(t, writes, func(_ int, got outcome) (string, bool) {
		return allowed, got == outcome{} || got.code == http.StatusNotFound
	})

	for _, flags := range [][]string{nil, {"--shared"}} {
		imported := r.runImport(t, exported, flags...)
		// Left out are the two bindings whose missing params allow everything.
		if imported.Code != 1 || strings.Count(imported.Stderr, "NOT IMPORTED") != 2 ||
			strings.Count(imported.Stderr, "without one it allows everything") != 2 {
			t.Fatalf("import %s: exit code %d: %s", flags, imported.Code, imported.Stderr)
		}
		r.KubectlWith(t, imported.Stdout, "apply").OK(t)
		r.awaitReady(t)
		r.await(t, writes, func(i int, got outcome) (string, bool) {
			return fmt.Sprintf("%s (%s)", natively[i], natively[i].reason), got == natively[i]
		})
	}
	r.awaitAuditAnnotation(t, `/annotated-[a-z0-9-]+\.size":"has 2"`)
	t.Logf("%d policies agree on %d writes", len(cases), len(writes))
}
