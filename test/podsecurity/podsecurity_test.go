// Package podsecurity tests the pod-security backend behind a real gateway, with podTemplates.
package podsecurity

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
)

// kind is a resource, with the body of an object that has TEMPLATE for its Pods.
type kind struct{ group, name, body string }

const underSpec = `"spec":{"template":TEMPLATE}`

var workloads = []kind{
	{"apps", "Deployment", underSpec},
	{"apps", "ReplicaSet", underSpec},
	{"apps", "StatefulSet", underSpec},
	{"apps", "DaemonSet", underSpec},
	{"batch", "Job", underSpec},
	{"batch", "CronJob", `"spec":{"jobTemplate":{` + underSpec + `}}`},
	{"", "ReplicationController", underSpec},
	{"", "PodTemplate", `"template":TEMPLATE`},
}

func (k kind) object(template string) string {
	return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"name":"web","namespace":"shop"},%s}`,
		strings.TrimPrefix(k.group+"/v1", "/"), k.name, strings.Replace(k.body, "TEMPLATE", template, 1))
}

// review is that of a creation, or of an update if there is an old object.
func (k kind) review(object, old string) []byte {
	operation := `"operation":"CREATE"`
	if old != "" {
		operation = `"operation":"UPDATE","oldObject":` + old
	}
	return fmt.Appendf(nil,
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",
  "request":{"uid":"1","name":"web","namespace":"shop","userInfo":{"username":"dev"},
"kind":{"group":%q,"version":"v1","kind":%q},"resource":{"group":%[1]q,"version":"v1","resource":%[3]q},"object":%s,
  %s}}`,
		k.group, k.name, strings.ToLower(k.name)+"s", object, operation)
}

func manifest(b *harness.Backend, name, level, version string, fields ...string) string {
	return b.Manifest(name, append(fields, "timeout: 20s", "podTemplates: Enforce",
		fmt.Sprintf("params: {level: %s, version: %s}", level, version))...)
}

func backendOf(f harness.PodFixture) string {
	return f.Level + "-" + strings.ReplaceAll(f.Version, ".", "-")
}

// kindsFor returns the workloads in which to try each fixture. The library repeats a Pod in many versions. The first
// time it goes into every workload, and after that into one of them in turn.
func kindsFor(fixtures []harness.PodFixture) [][]kind {
	kinds := make([][]kind, len(fixtures))
	seen := map[*corev1.Pod]int{}
	for i, f := range fixtures {
		kinds[i] = workloads
		if times := seen[f.Pod]; times > 0 {
			kinds[i] = []kind{workloads[times%len(workloads)]}
		}
		seen[f.Pod]++
	}
	return kinds
}

func TestEveryFixtureOfTheLibraryInsideEachWorkload(t *testing.T) {
	backend, fixtures := harness.StartBundled(t, "pod-security"), harness.PodFixtures(t)
	// One Backend for each level and version, which a label of the template chooses. On a shared route, each review
	// would also ask the selectors of all the others.
	var manifests string
	calls, kinds := map[string]int{}, kindsFor(fixtures)
	for i, f := range fixtures {
		name := backendOf(f)
		if calls[name] == 0 {
			manifests += manifest(backend, name, f.Level, f.Version, "dedicated: true",
				"objectSelector: {matchLabels: {standard: "+name+"}}")
		}
		calls[name] += len(kinds[i])
	}
	g := harness.StartGateway(t, harness.GatewayOptions{Backends: manifests})

	var all errgroup.Group
	all.SetLimit(4)
	for i, f := range fixtures {
		template, err := json.Marshal(corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{
				Labels: map[string]string{"standard": backendOf(f)}, Annotations: f.Pod.Annotations,
			}, Spec: f.Pod.Spec,
		})
		harness.Check(t, err)
		all.Go(func() error {
			for _, k := range kinds[i] {
				response, err := g.TryReview("/validate/"+backendOf(f), k.review(k.object(string(template)), ""))
				if err != nil {
					return err
				}
				if response.Allowed != f.Passes ||
					!f.Passes && !strings.Contains(response.Result.Message,
						fmt.Sprintf(`violates PodSecurity "%s:%s"`, f.Level, f.Version)) {
					return fmt.Errorf("%s in a %s: got %v", f, k.name, response)
				}
			}
			return nil
		})
	}
	harness.Check(t, all.Wait())
	// A template that passes was judged too.
	harness.Eventually(t, func() error {
		metrics := g.Scrape(t)
		for name, count := range calls {
			judged := metrics.Sum("admitgate_backend_calls_total", "backend", name) +
				metrics.Sum("admitgate_backend_reused_answers_total", "backend", name)
			if judged != float64(count) {
				return fmt.Errorf("%s has judged %v templates, want %d", name, judged, count)
			}
		}
		return nil
	})
	t.Logf("%d fixtures in %d kinds", len(fixtures), len(workloads))
}

func TestUpdatesAndExceptions(t *testing.T) {
	g := harness.StartGateway(t, harness.GatewayOptions{
		Backends: manifest(harness.StartBundled(t, "pod-security"), "standard", "restricted", "latest") + `---
apiVersion: admitgate.io/v1
kind: AdmissionException
metadata: {name: nfs}
spec: {backendName: standard, findings: [restrictedVolumes], namespaces: [shop], reason: shared files,
  expires: "2999-01-01T00:00:00Z"}
`})
	spec := func(image, more string) string {
		return `"spec":{` + more + `"containers":[{"name":"web","image":"` + image + `","securityContext":{
			"runAsNonRoot":true,"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},
			"seccompProfile":{"type":"RuntimeDefault"}}}]}`
	}
	const hostPID = `"hostPID":true,`
	pod, deployment := kind{name: "Pod", body: "TEMPLATE"}, workloads[0]
	oldPod, oldDeployment := pod.object(spec("web:1", hostPID)), deployment.object("{"+spec("web:1", hostPID)+"}")
	labelled := func(object string) string {
		return strings.Replace(object, `"metadata":{`, `"metadata":{"labels":{"a":"b"},`, 1)
	}
	for name, c := range map[string]struct {
		review  []byte
		allowed bool
	}{
		"an old Pod is labelled":      {pod.review(labelled(oldPod), oldPod), true},
		"an old Pod gets a new image": {pod.review(pod.object(spec("web:2", hostPID)), oldPod), false},
		"an old Deployment is labelled": {
			deployment.review(labelled(oldDeployment), oldDeployment), true,
		},
		"a template gets worse, with the same images": {
			deployment.review(oldDeployment, deployment.object("{"+spec("web:1", "")+"}")), false,
		},
		"the volume of the exception": {
			pod.review(pod.object(spec("web:1", `"volumes":[{"name":"v","nfs":{}}],`)), ""), true,
		},
		"a hostPath under that exception": {
			pod.review(pod.object(spec("web:1", `"volumes":[{"name":"v","hostPath":{}}],`)), ""), false,
		},
	} {
		response := g.Review(t, "/validate", c.review)
		if response.Allowed != c.allowed ||
			!c.allowed && !strings.Contains(response.Result.Message, "violates PodSecurity") {
			t.Errorf("%s: got %v", name, response)
		}
	}
}
