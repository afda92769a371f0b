package podsecurity

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract"
)

func paramsOf(level, version string) []byte {
	return fmt.Appendf(nil, `{"level":%q,"version":%q}`, level, version)
}

func create(object string) *backendv1.Request {
	return &backendv1.Request{
		Kind:      &backendv1.GroupVersionKind{Version: "v1", Kind: "Pod"},
		Resource:  &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"},
		Operation: backendv1.Operation_OPERATION_CREATE, Object: []byte(object),
	}
}

func update(subresource, old, object string) *backendv1.Request {
	request := create(object)
	request.Operation = backendv1.Operation_OPERATION_UPDATE
	request.SubResource = subresource
	request.OldObject = []byte(old)
	return request
}

func encode(t *testing.T, pod *corev1.Pod) []byte {
	t.Helper()
	data, err := json.Marshal(pod)
	harness.Check(t, err)
	return data
}

func rulesOf(verdict *backendv1.Verdict) (rules []string) {
	for _, finding := range verdict.GetFindings() {
		rules = append(rules, finding.GetRule())
	}
	return rules
}

func TestItAgreesWithEveryFixtureOfTheLibrary(t *testing.T) {
	harness.Computes(t)
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	builtIn, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	harness.Check(t, err)
	fixtures := harness.PodFixtures(t)
	for _, f := range fixtures {
		reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{
			Params: paramsOf(f.Level, f.Version), Request: create(string(encode(t, f.Pod))),
		})
		harness.Check(t, err)
		verdict := reply.GetVerdict()
		if f.Passes {
			if verdict.GetAllow() == nil || len(verdict.GetFindings()) > 0 {
				t.Errorf("%s: got %v", f, verdict)
			}
			continue
		}
		version, err := api.ParseVersion(f.Version)
		harness.Check(t, err)
		chosen := api.LevelVersion{Level: api.Level(f.Level), Version: version}
		want := fmt.Sprintf("violates PodSecurity %q: %s", chosen,
			describe(builtIn.EvaluatePod(chosen, &f.Pod.ObjectMeta, &f.Pod.Spec)...))
		named := slices.ContainsFunc(rulesOf(verdict), func(rule string) bool {
			return strings.EqualFold(rule, strings.TrimRight(f.Name, "0123456789"))
		})
		if verdict.GetDeny().GetMessage() != want || !named || !verdict.GetFindingsComplete() {
			t.Errorf("%s: got %v, want %s", f, verdict, want)
		}
	}
	t.Logf("%d fixtures", len(fixtures))
}

func TestUpdatesAndOtherRequests(t *testing.T) {
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	const debug = `{"name":"debug","image":"shell:1","securityContext":` + confined + `}`
	good, bad, badWithDebug := examplePod("web:1", confined, ""), examplePod("web:1", privileged,
		""), examplePod("web:1", privileged, debug)
	withInit := func(image string) string {
		return strings.Replace(bad, `"spec":{`, `"spec":{"initContainers":[{"image":"`+image+`"}],`, 1)
	}
	edited := func(request *backendv1.Request, edit func(*backendv1.Request)) *backendv1.Request {
		edit(request)
		return request
	}
	for name, c := range map[string]struct {
		request *backendv1.Request
		want    string
	}{
		"a label": {
			update("", bad, strings.Replace(bad, `"metadata":{`, `"metadata":{"labels":{"a":"b"},`, 1)), "allowed",
		},
		"a finalizer goes": {
			update("", strings.Replace(badWithDebug, `"metadata":{`, `"metadata":{"finalizers":["a"],`, 1),
				badWithDebug), "allowed",
		},
		"a new image":               {update("", bad, examplePod("web:2", privileged, "")), "denied"},
		"a new image in a good Pod": {update("", good, examplePod("web:2", confined, "")), "allowed"},
		"a new init image":          {update("", withInit("a"), withInit("b")), "denied"},
		"no old object":             {update("", "", bad), "denied"},
		"an unreadable old object":  {update("", `{"spec":1}`, bad), "denied"},
		"a creation with an old one": {edited(create(bad), func(r *backendv1.Request) {
			r.OldObject = r.Object
		}), "denied"},
		"a good ephemeral container": {
			update("ephemeralcontainers", good, examplePod("web:1", confined, debug)), "allowed",
		},
		"a bad one": {
			update("ephemeralcontainers", good, examplePod("web:1", confined, `{"name":"debug"}`)), "denied",
		},
		"a good one in a bad Pod": {update("ephemeralcontainers", bad, badWithDebug), "denied"},
		"its image changes": {
			update("ephemeralcontainers", badWithDebug, strings.Replace(badWithDebug, "shell:1", "shell:2", 1)),
			"denied",
		},
		"housekeeping": {edited(update("", good, withInit("a")), func(r *backendv1.Request) {
			r.Housekeeping = true
		}), "allowed"},
		"a status":             {update("status", good, withInit("a")), "allowed"},
		"a resize":             {update("resize", bad, bad), "allowed"},
		"a future subresource": {update("future", good, withInit("a")), "denied"},
		"a deletion": {edited(update("", bad, ""), func(r *backendv1.Request) {
			r.Operation = backendv1.Operation_OPERATION_DELETE
		}), "allowed"},
		"another resource": {edited(create(`{}`), func(r *backendv1.Request) {
			r.Resource.Resource = "podtemplates"
		}), "failed"},
		"no object": {create(""), "failed"},
	} {
		reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{
			Params: paramsOf("restricted", "latest"), Request: c.request,
		})
		got := "denied"
		switch {
		case err != nil:
			got = "failed"
		case reply.GetVerdict().GetAllow() != nil:
			got = "allowed"
		}
		if got != c.want {
			t.Errorf("%s: got %v, %v, want it %s", name, reply, err, c.want)
		}
	}
}

func TestARestrictedCheckHidesNoBaselineFinding(t *testing.T) {
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	for volume, want := range map[string]string{
		`"nfs":{}`: "[restrictedVolumes]", `"hostPath":{}`: "[hostPathVolumes restrictedVolumes]",
	} {
		pod := strings.Replace(examplePod("web:1", confined, ""), `"spec":{`,
			`"spec":{"volumes":[{"name":"v",`+volume+`}],`, 1)
		reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{
			Params: paramsOf("restricted", "latest"), Request: create(pod),
		})
		if err != nil || fmt.Sprint(rulesOf(reply.GetVerdict())) != want {
			t.Errorf("%s: got %v, %v", volume, reply, err)
		}
	}
}

func TestAnotherImageIsNoExistingViolation(t *testing.T) {
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{
		Params: paramsOf("restricted", "latest"), Request: create(examplePod("web:1", "{}", "")),
	})
	harness.Check(t, err)
	findings := reply.GetVerdict().GetFindings()
	ignoresImages := func(f *backendv1.Finding) bool {
		return !slices.Contains(f.GetReads(), "/spec/containers/*/image")
	}
	if len(findings) == 0 || slices.ContainsFunc(findings, ignoresImages) {
		t.Errorf("got %v", findings)
	}
}

func TestBadParams(t *testing.T) {
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	for params, want := range map[string]string{
		``:                     "params.level",
		`{"level":"baseline"}`: "params.version",
		`{"level":"privileged","version":"latest"}`: "params.level",
		`{"level":"baseline","version":"1.34"}`:     "params.version",
	} {
		_, err := client.Describe(t.Context(), &backendv1.DescribeRequest{Params: []byte(params)})
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", params, err, want)
		}
	}
}

func TestItPassesTheContract(t *testing.T) {
	harness.Computes(t)
	address := harness.Serve(t, New()).Target()
	passes := func(t *testing.T, params []byte) {
		contract.Test(t, address, contract.Options{Plaintext: true, Strict: true, Timeout: time.Minute, Params: params})
	}
	t.Run("restricted", func(t *testing.T) { passes(t, paramsOf("restricted", "latest")) })
	t.Run("baseline", func(t *testing.T) {
		harness.Computes(t)
		passes(t, paramsOf("baseline", "v1.0"))
	})
}

func TestLatestIsTheClustersVersionWhereThatIsKnown(t *testing.T) {
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	// Root in a user namespace is allowed from v1.35 on.
	const root = `{"spec":{"hostUsers":false,"containers":[{"name":"a","securityContext":{` +
		`"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},` +
		`"seccompProfile":{"type":"RuntimeDefault"}}}]}}`
	for _, c := range []struct{ configured, cluster, want string }{
		{"latest", "v1.34", `violates PodSecurity "restricted:latest": runAsNonRoot`},
		{"latest", "v1.35", "allowed"},
		{"latest", "v1.33", `violates PodSecurity "restricted:latest": runAsNonRoot`},
		{"latest", "v1.99", "allowed"},
		{"latest", "", "allowed"},
		{"latest", "1.34+", `the cluster's version "1.34+"`},
		{"v1.34", "v1.35", `violates PodSecurity "restricted:v1.34": runAsNonRoot`},
		{"v1.35", "v1.34", "allowed"},
	} {
		request := create(root)
		request.KubernetesVersion = c.cluster
		reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{
			Request: request, Params: paramsOf("restricted", c.configured),
		})
		got := reply.GetVerdict().GetDeny().GetMessage() + status.Convert(err).Message()
		if reply.GetVerdict().GetAllow() != nil {
			got = "allowed"
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s on %q: got %q, want %q", c.configured, c.cluster, got, c.want)
		}
	}
}

func TestTheReadsOfLatestHoldThoseOfEachVersion(t *testing.T) {
	for _, level := range []api.Level{api.LevelBaseline, api.LevelRestricted} {
		readsAt := func(version api.Version) []string {
			return newStandard(api.LevelVersion{Level: level, Version: version}, policy.DefaultChecks()).reads()
		}
		described := readsAt(api.LatestVersion())
		for minor := range knownUpTo.Minor() + 1 {
			for _, read := range readsAt(api.MajorMinorVersion(1, minor)) {
				if !slices.Contains(described, read) {
					t.Errorf("%s at v1.%d reads %s, which latest does not", level, minor, read)
				}
			}
		}
	}
}
