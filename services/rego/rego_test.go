package rego

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/open-policy-agent/opa/v1/ast"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/params/regoparams"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract"
	"github.com/admitgate/admitgate/services/lookup"
)

type fields = map[string]any

// server is a backend that has no cluster.
type server struct {
	*testing.T
	conn *grpc.ClientConn
}

func serve(t *testing.T) server {
	t.Helper()
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	return server{t, harness.Serve(t, New(t.Context(), &lookup.Options{}))}
}

func toJSON(t *testing.T, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	harness.Check(t, err)
	return data
}

// paramsOf returns params for all requests. The rules follow a package clause, and more has further fields in YAML.
func paramsOf(t *testing.T, rules, more string) []byte {
	t.Helper()
	all := []string{"*"}
	p := fields{"name": "c", "rego": "package p\n" + rules, "matchRules": []fields{
		{"apiGroups": all, "apiVersions": all, "resources": []string{"*/*"}, "operations": all},
	}}
	harness.Check(t, json.Unmarshal(toJSON(t, "{"+more+"}"), &p))
	data, err := json.Marshal(p)
	harness.Check(t, err)
	return data
}

func createPod() *backendv1.Request {
	kind := &backendv1.GroupVersionKind{Version: "v1", Kind: "Pod"}
	resource := &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"}
	return &backendv1.Request{
		Uid: "7", Kind: kind, RequestKind: kind, Resource: resource, RequestResource: resource,
		Operation: backendv1.Operation_OPERATION_CREATE, Name: "web", Namespace: "shop",
		UserInfo: &backendv1.UserInfo{Username: "dev", Groups: []string{"team"}},
		Object:   []byte(`{"metadata":{"name":"web"},"spec":{"n":9007199254740993}}`),
	}
}

func (s server) describe(params []byte) (*backendv1.DescribeResponse, error) {
	return backendv1.NewBackendServiceClient(s.conn).Describe(s.Context(), &backendv1.DescribeRequest{Params: params})
}

func (s server) call(ctx context.Context, params []byte, request *backendv1.Request) (*backendv1.Verdict, error) {
	reply, err := backendv1.NewValidatorServiceClient(s.conn).Validate(ctx,
		&backendv1.ValidateRequest{Params: params, Request: request})
	return reply.GetVerdict(), err
}

func (s server) judge(params []byte, request *backendv1.Request) *backendv1.Verdict {
	s.Helper()
	verdict, err := s.call(s.Context(), params, request)
	harness.Check(s, err)
	return verdict
}

func TestViolations(t *testing.T) {
	s := serve(t)
	const lib = `libs: ["package lib.n\nof(o) = o.metadata.name"]`
	for _, c := range []struct{ name, rules, more, want string }{
		{"none", `violation[{"msg": "x"}] { false }`, "", ""},
		{"in order", `violation[{"msg": m}] { m := ["b", "a", "b"][_] }`, "", "[c] a; [c] b"},
		{"details keep two apart", `violation[{"msg": "a", "details": d}] { d := [1, 2][_] }`, "", "[c] a; [c] a"},
		{"other fields do not", `violation[{"msg": "a", "other": d}] { d := [1, 2][_] }`, "", "[c] a"},
		{"no msg", `violation[v] { v := input.parameters }`, "", ""},
		{"v1", `violation contains {"msg": "a"} if "web" in {input.review.name}`, "version: v1", "[c] a"},
		{"v1 in v0", "import rego.v1\n" + `violation contains {"msg": "a"} if true`, "", "[c] a"},
		{"future keywords", "import future.keywords.in\n" + `violation[{"msg": m}] { some m in ["a"] }`, "", "[c] a"},
		{"a function of v0", `violation[{"msg": "a"}] { any([re_match("^w", input.review.name)]) }`, "", "[c] a"},
		{"a lib", "import data.lib.n\n" + `violation[{"msg": n.of(input.review.object)}] { true }`, lib, "[c] web"},
		{"parameters", `violation[{"msg": input.parameters.a[0]}] { true }`, "parameters: {a: [b]}", "[c] b"},
		{"no parameters", `violation[{"msg": "a"}] { input.parameters == {} }`, "parameters: null", "[c] a"},
		{"exact integers", `violation[{"msg": "a"}] { input.review.object.spec.n > 9007199254740992 }`, "", "[c] a"},
		{"an error is undefined", `violation[{"msg": "a"}] { not to_number(input.review.name) }`, "", "[c] a"},
	} {
		verdict := s.judge(paramsOf(t, c.rules, c.more), createPod())
		if got := verdict.GetDeny().GetMessage(); got != c.want || (verdict.GetAllow() == nil) != (c.want != "") {
			t.Errorf("%s: got %v, want %q", c.name, verdict, c.want)
		}
		findings := strings.Count(c.want, "[c]")
		if len(verdict.GetFindings()) != findings || verdict.GetFindingsComplete() != (findings > 0) {
			t.Errorf("%s: got the findings of %v", c.name, verdict)
		}
	}
}

// As a failure, such an error would be admitted under the failure policy that Gatekeeper has by default.
func TestAnErrorOfTheRegoDenies(t *testing.T) {
	s := serve(t)
	for rules, want := range map[string]string{
		"n = x { x := [1, 2][_] }\n" + `violation[{"msg": "a"}] { n == 3 }`: "must not produce multiple outputs",
		`violation[{"msg": input.review.object.spec.n}] { true }`:           "is not a string",
	} {
		verdict := s.judge(paramsOf(t, rules, ""), createPod())
		harness.WantText(t, verdict.GetDeny().GetMessage(), "could not be evaluated", want)
		if verdict.GetFindingsComplete() || !slices.Equal(verdict.GetFailedRules(), []string{"c"}) {
			t.Errorf("an exception could waive %v", verdict)
		}
	}
}

func TestADenialIsBounded(t *testing.T) {
	rules := `violation[{"msg": sprintf("%03d%5000s", [n, "é"])}] { n := numbers.range(1, 150)[_] }`
	verdict := serve(t).judge(paramsOf(t, rules, ""), createPod())
	message := verdict.GetDeny().GetMessage()
	if len(verdict.GetFindings()) != maxViolations || verdict.GetFindingsComplete() ||
		!strings.HasSuffix(message, "[c] and 50 more") || len(message) > maxViolations*(maxMessageBytes+20) {
		t.Errorf("got %d findings and %d bytes: %.200v", len(verdict.GetFindings()), len(message), verdict)
	}
}

func TestTheReviewIsGatekeepers(t *testing.T) {
	s := serve(t)
	params := paramsOf(t, `violation[{"msg": json.marshal(input.review)}] { true }`, "")
	const common = `uid: "7", name: web, dryRun: false, userInfo: {username: dev, groups: [team]},
		resource: &r {group: "", version: v1, resource: pods}, requestResource: *r,
		requestKind: {group: "", version: v1, kind: Pod}, `
	const pod = `namespace: shop, kind: {group: "", version: v1, kind: Pod}, `
	for want, change := range map[string]func(*backendv1.Request){
		pod + `operation: CREATE, object: {a: 1}, oldObject: null, options: null, namespaceObject: null`: nil,
		pod + `operation: DELETE, object: {b: 2}, oldObject: {b: 2}, options: {c: 3}, namespaceObject: {d: 4},
			subResource: x`: func(r *backendv1.Request) {
			r.Operation, r.SubResource = backendv1.Operation_OPERATION_DELETE, "x"
			r.Object, r.OldObject = nil, []byte(`{"b":2}`)
			r.Options, r.NamespaceObject = []byte(`{"c":3}`), []byte(`{"d":4}`)
		},
		`kind: {group: "", version: v1, kind: Namespace}, operation: CREATE, object: {a: 1}, oldObject: null,
			options: null, namespaceObject: null`: func(r *backendv1.Request) {
			r.Kind = &backendv1.GroupVersionKind{Version: "v1", Kind: "Namespace"}
		},
	} {
		request := createPod()
		request.Object = []byte(`{"a":1}`)
		if change != nil {
			change(request)
		}
		got := s.judge(params, request).GetFindings()[0].GetMessage()
		if diff := cmp.Diff(string(toJSON(t, "{"+common+want+"}")), got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestMatch(t *testing.T) {
	s := serve(t)
	request := func(kind, namespace, metadata, oldMetadata string) *backendv1.Request {
		r := createPod()
		group, name, _ := strings.Cut(kind, "/")
		r.Kind = &backendv1.GroupVersionKind{Group: group, Version: "v1", Kind: name}
		r.Namespace, r.Object = namespace, toJSON(t, "metadata: {"+metadata+"}")
		if oldMetadata != "" {
			r.Operation, r.OldObject = backendv1.Operation_OPERATION_UPDATE, toJSON(t, "metadata: {"+oldMetadata+"}")
		}
		if namespace != "" && name != "Namespace" {
			r.NamespaceObject = toJSON(t, "metadata: {labels: {in: "+namespace+"}}")
		}
		return r
	}
	requests := map[string]*backendv1.Request{
		"pod":       request("/Pod", "team-a", "name: web-1, labels: {app: web}", ""),
		"generated": request("/Pod", "kube-system", "generateName: web-", ""),
		"renamed":   request("apps/Deployment", "team-b", "name: db", "name: db, labels: {app: web}"),
		"node":      request("/Node", "", "name: n1", ""),
		"namespace": request("/Namespace", "team-a", "name: team-a", "name: team-a, labels: {in: team-a}"),
	}
	for match, want := range map[string]string{
		``: "generated namespace node pod renamed",
		`kinds: [{apiGroups: [""], kinds: [Pod]}]`:         "generated pod",
		`kinds: [{apiGroups: [apps], kinds: [Pod]}]`:       "",
		`kinds: [{kinds: [Node]}, {apiGroups: [apps]}]`:    "node renamed",
		`kinds: [{apiGroups: ["*"], kinds: [Deployment]}]`: "renamed",
		`kinds: [{apiGroups: [""], kinds: ["*"]}]`:         "generated namespace node pod",
		`scope: Cluster`:                                       "namespace node",
		`scope: Namespaced`:                                    "generated pod renamed",
		`namespaces: [team-a]`:                                 "namespace node pod",
		`namespaces: [team]`:                                   "node",
		`namespaces: ["*-b", "kube-*"]`:                        "generated node renamed",
		`excludedNamespaces: ["*eam*"]`:                        "generated node",
		`excludedNamespaces: ["*"]`:                            "node",
		`namespaces: ["team-*"], excludedNamespaces: [team-a]`: "node renamed",
		`labelSelector: {matchLabels: {app: web}}`:             "pod renamed",
		`labelSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}`: "generated namespace node renamed",
		`namespaceSelector: {matchLabels: {in: team-a}}`:                          "namespace node pod",
		`namespaceSelector: {matchLabels: {in: team-b}}`:                          "node renamed",
		`name: db`:     "renamed",
		`name: "web*"`: "generated pod",
		`name: web-`:   "",
		`name: "*-"`:   "",
		`name: "*1"`:   "node pod",
	} {
		params := paramsOf(t, `violation[{"msg": "a"}] { true }`, "match: {"+match+"}")
		got := slices.DeleteFunc(slices.Sorted(maps.Keys(requests)), func(name string) bool {
			return s.judge(params, requests[name]).GetAllow() != nil
		})
		if strings.Join(got, " ") != want {
			t.Errorf("{%s} matches %q, want %q", match, got, want)
		}
	}
}

func TestACallWithoutItsNamespaceFails(t *testing.T) {
	params := paramsOf(t, `violation[{"msg": "a"}] { true }`, "match: {namespaceSelector: {matchLabels: {a: b}}}")
	if verdict, err := serve(t).call(t.Context(), params, createPod()); err == nil {
		t.Errorf("got %v", verdict)
	}
}

const servicesInventory = "inventory: {kinds: [{version: v1, kind: Service}]}"

func TestItAsksOnlyForWhatItNeeds(t *testing.T) {
	s := serve(t)
	namespace, cluster := backendv1.Include_INCLUDE_NAMESPACE, backendv1.Include_INCLUDE_CLUSTER
	for _, c := range []struct {
		condition, more string
		want            []backendv1.Include
	}{
		{"true", servicesInventory, nil},
		{"input.review.namespaceObject", "", []backendv1.Include{namespace}},
		{"true", "match: {namespaceSelector: {}}", []backendv1.Include{namespace}},
		{"data.inventory.namespace[_].v1.Service", servicesInventory, []backendv1.Include{cluster}},
		{"data.inventory[_][_][_][_]", servicesInventory, []backendv1.Include{cluster}},
		{"x := data.inventory; x.a", servicesInventory, []backendv1.Include{cluster}},
	} {
		description, err := s.describe(paramsOf(t, `violation[{"msg": "a"}] { `+c.condition+` }`, c.more))
		harness.Check(t, err)
		if !slices.Equal(description.GetInclude(), c.want) {
			t.Errorf("%s, %s: got %v, want %v", c.condition, c.more, description.GetInclude(), c.want)
		}
	}
}

func TestAnInventoryThatCannotBeReadAllowsNothing(t *testing.T) {
	s := serve(t)
	for _, condition := range []string{
		"data.inventory.namespace[_].v1.Service[_]", "not data.inventory.namespace.shop.v1.Service.web",
		"count([1 | data.inventory.namespace.shop[_][_][_]]) > 0",
	} {
		params := paramsOf(t, `violation[{"msg": "a"}] { `+condition+` }`, servicesInventory)
		for _, granted := range []bool{false, true} {
			request := createPod()
			request.ClusterGranted = granted
			if verdict, err := s.call(t.Context(), params, request); err == nil {
				t.Errorf("%s, granted %t: got %v", condition, granted, verdict)
			}
		}
	}
}

func TestBadParamsAreRefused(t *testing.T) {
	s := serve(t)
	const fine = `violation[{"msg": "a"}] { true }`
	when := func(condition string) string { return `violation[{"msg": "a"}] { ` + condition + ` }` }
	for _, c := range []struct{ rules, more, want string }{
		{fine, `name: ""`, "params.name: is required"},
		{fine, `matchRules: []`, "params.matchRules: must not be empty"},
		{fine, `rego: ""`, "params.rego: is required"},
		{fine, `version: v2`, `params.version: "v2" is neither`},
		{fine, `version: v1`, "params.rego: line 2: `if` keyword is required"},
		{fine, `match: {scope: cluster}`, "params.match.scope"},
		{fine, `match: {namespaces: ["a*b"]}`, "params.match.namespaces"},
		{fine, `match: {labelSelector: {matchExpressions: [{key: a, operator: Is}]}}`, "params.match.labelSelector"},
		{fine, `match: {namespace: [a]}`, `unknown field "match.namespace"`},
		{fine, `libs: ["package images"]`, "params.libs[0]: its package must be below lib"},
		{fine, `libs: ["package lib.a\nb { c }"]`, "params.libs[0]: line 2: var c is unsafe"},
		{fine, `libs: ["# nothing"]`, "params.libs[0]: "},
		{fine + strings.Repeat("\n", regoparams.MaxSourceBytes), "", "more than 128 KiB"},
		{`deny[{"msg": "a"}] { true }`, "", "no rule named violation"},
		{`violation["a"] { true }`, "", "must give a set of objects"},
		{when("data.other.x"), "", "params.rego: line 2: the rule refers to data.other.x"},
		{when("data[_].x"), "", "data holds only lib and inventory"},
		{when("data.inventory.cluster[_]"), "", "params.inventory.kinds: must not be empty"},
		{when("data.inventory.namespace[_][_].service"), servicesInventory, "params.inventory.kinds: none fits"},
		{when(`data.inventory.cluster["apps/v1"][_]`), servicesInventory, `as data.inventory.cluster["apps/v1"][_]`},
		{fine, `inventory: {kinds: [{kind: Pod}]}`, "params.inventory.kinds[0]: needs a version"},
		{when(`http.send({})`), "", "undefined function http.send: a template cannot reach the network"},
		{when(`is_object({}) with is_object as http.send`), "", "params.rego: line 2"},
	} {
		_, err := s.describe(paramsOf(t, c.rules, c.more))
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80s, %s: got %v, want %s", c.rules, c.more, err, c.want)
		}
	}
}

func TestNoFunctionReachesOutside(t *testing.T) {
	s := serve(t)
	page, err := os.ReadFile(harness.Path(t, "docs/migrating.md"))
	harness.Check(t, err)
	for name, reason := range regoparams.UnsupportedFunctions {
		harness.WantText(t, string(page), "`"+name+"`")
		_, err := s.describe(paramsOf(t, fmt.Sprintf(`violation[{"msg": "a"}] { %s(input) }`, name), ""))
		harness.WantText(t, fmt.Sprint(err), "undefined function "+name, reason)
	}
	// A newer OPA may have more. These use only the clock and random numbers.
	var got []string
	for _, builtin := range capabilities().Builtins {
		if builtin.Nondeterministic {
			got = append(got, builtin.Name)
		}
	}
	want := []string{
		"io.jwt.decode_verify", "io.jwt.encode_sign", "io.jwt.encode_sign_raw", "rand.intn", "time.now_ns",
		"uuid.rfc4122",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the functions with other input than their operands are %q, want %q", got, want)
	}
	for name := range resultSizes {
		if ast.BuiltinMap[name] == nil {
			t.Errorf("resultSizes has %s, which is no function", name)
		}
	}
}

func TestTheDocumentedParamsPassTheContract(t *testing.T) {
	var backend struct {
		Spec struct{ Params json.RawMessage }
	}
	harness.Check(t, yaml.Unmarshal([]byte(harness.CodeBlocks(t, "docs/migrating.md", "yaml")[0]), &backend))
	contract.Test(t, serve(t).conn.Target(), contract.Options{
		Plaintext: true, Strict: true, Timeout: time.Minute, Params: backend.Spec.Params,
	})
}

func TestOnlyThisBackendLinksOPA(t *testing.T) {
	const opa, module = "github.com/open-policy-agent/opa/v1/ast", "github.com/admitgate/admitgate/"
	list := exec.CommandContext(t.Context(), "go", "list", "-f",
		`{{range .Deps}}{{if eq . "`+opa+`"}}{{$.ImportPath}}{{end}}{{end}}`, module+"...")
	out, err := list.Output()
	harness.Check(t, err)
	want := []string{module + "cmd/admitgate-rego", module + "services/rego"}
	if got := strings.Fields(string(out)); !slices.Equal(got, want) {
		t.Errorf("OPA is linked by %q, want %q", got, want)
	}
}
