package cel

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// mutatedPod has the defaults that an apiserver gives, a field that no client-go knows, and a repeated key.
const mutatedPod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","labels":{"app":"web"}},"spec":{
	"containers":[{"name":"app","image":"nginx","imagePullPolicy":"Always","resources":{},"future":{"a":[1]},
		"env":[{"name":"TWICE","value":"1"},{"name":"TWICE","value":"2"}],
		"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File"}],
	"volumes":[{"name":"v","emptyDir":{}}],"activeDeadlineSeconds":9007199254740993,"dnsPolicy":"ClusterFirst",
	"restartPolicy":"Always","securityContext":{},"terminationGracePeriodSeconds":30,"enableServiceLinks":true,
	"schedulerName":"default-scheduler"}}`

// mutationParams makes a mutation of each expression, in the form that its text suggests.
func mutationParams(t *testing.T, more fields, expressions ...string) []byte {
	t.Helper()
	var mutations []fields
	for i, expression := range expressions {
		form := "ApplyConfiguration"
		if strings.Contains(expression, "JSONPatch{") || strings.HasPrefix(expression, "[") {
			form = "JSONPatch"
		}
		mutations = append(mutations, fields{"name": fmt.Sprint("m", i), "patchType": form, "expression": expression})
	}
	all := fields{"mutations": mutations, "matchConstraints": fields{"resourceRules": []fields{{
		"apiGroups": []string{"*"}, "apiVersions": []string{"*"}, "resources": []string{"*"},
		"operations": []string{"*"},
	}}}}
	maps.Copy(all, more)
	data, err := json.Marshal(all)
	harness.Check(t, err)
	return data
}

// mutateBothWays returns what comes of a request as a text: the difference in its object, a denial or a failure.
// That must be the same for the described view, which must suffice.
func mutateBothWays(t *testing.T, conn *grpc.ClientConn, params []byte, request *backendv1.Request) (string, []string) {
	t.Helper()
	description, err := backendv1.NewBackendServiceClient(conn).Describe(t.Context(),
		&backendv1.DescribeRequest{Params: params})
	if err != nil {
		return "refused: " + err.Error(), nil
	}
	object, err := jsondoc.Parse(request.GetObject())
	harness.Check(t, err)
	described, err := reads.Parse(description.GetReads())
	harness.Check(t, err)
	outcomeOf := func(view *reads.Set) string {
		request.Object, request.View = view.View(object), view.Pointers()
		response, err := backendv1.NewMutatorServiceClient(conn).Mutate(t.Context(),
			&backendv1.MutateRequest{Request: request, Params: params})
		switch denial := response.GetVerdict().GetDeny(); {
		case err != nil:
			return "failed: " + err.Error()
		case denial != nil:
			return fmt.Sprint("denied: ", denial.GetCode(), " ", denial.GetMessage())
		case response.GetVerdict().GetAllow() == nil:
			return "the view did not suffice"
		}
		patch, err := jsondoc.ParsePatch(response.GetPatch())
		harness.Check(t, err)
		patched, err := reply.Apply(object, view, patch)
		harness.Check(t, err)
		var changes []string
		for _, o := range jsondoc.Diff(object, patched) {
			changes = append(changes, strings.TrimSpace(fmt.Sprintf("%s %s %s", o.Op, o.Path, o.Value.Bytes())))
		}
		slices.Sort(changes)
		return strings.Join(changes, "; ")
	}
	whole, viewed := outcomeOf(nil), outcomeOf(described)
	if whole != viewed {
		t.Errorf("%s\nwhole: %s\nview:  %s", params, whole, viewed)
	}
	return whole, description.GetReads()
}

func writing(object string) *backendv1.Request {
	request := createPod()
	request.Object = []byte(object)
	return request
}

func TestMutations(t *testing.T) {
	conn := harness.Serve(t, New())
	const (
		addLatest = `Object{spec: Object.spec{containers: [Object.spec.containers{name: 's', image: 's:latest'}]}}`
		addLabel  = `Object{metadata: Object.metadata{labels: {'a.io/b': 'c'}}}`
		added     = `add /metadata/labels/a.io~1b "c"`
	)
	for name, c := range map[string]struct {
		expressions []string
		want, reads string
	}{
		"a label": {[]string{addLabel}, added, "/metadata/labels/a.io~1b"},
		"a missing parent": {
			[]string{`Object{metadata: Object.metadata{annotations: Object.metadata.annotations{a: request.name}}}`},
			`add /metadata/annotations {"a":"web"}`, "/metadata/annotations/a /metadata/name",
		},
		"nothing":       {[]string{`Object{}`, `[]`}, "", "/kind"},
		"an empty list": {[]string{`Object{spec: Object.spec{initContainers: []}}`}, "", "/spec/initContainers"},
		"a condition": {
			[]string{`has(object.spec.hostPID) ? Object{} : ` + addLabel}, added,
			"/metadata/labels/a.io~1b /spec/hostPID",
		},
		"a merged list keeps what the schema lacks or forbids": {
			[]string{`Object{spec: Object.spec{containers: object.spec.containers.map(c,
				Object.spec.containers{name: c.name, image: string(image(c.image))})}}`},
			`replace /spec/containers/0/image "docker.io/library/nginx:latest"`, "/spec/containers",
		},
		"another list is read without its keys": {
			[]string{`Object{spec: Object.spec{hostPID: object.spec.volumes.all(v, has(v.emptyDir))}}`},
			`add /spec/hostPID true`, "/spec/hostPID /spec/volumes/*/emptyDir",
		},
		"a large number stays exact": {
			[]string{`Object{spec: Object.spec{activeDeadlineSeconds: object.spec.activeDeadlineSeconds + 2}}`},
			`replace /spec/activeDeadlineSeconds 9007199254740995`, "/spec/activeDeadlineSeconds",
		},
		"defaults are not written": {
			[]string{addLatest}, `add /spec/containers/1 {"image":"s:latest","name":"s"}`, "/spec/containers",
		},
		"a later mutation sees them": {
			[]string{
				addLatest,
				`Object{metadata: Object.metadata{labels: {'pull': object.spec.containers[1].imagePullPolicy}}}`,
			},
			`add /metadata/labels/pull "Always"; add /spec/containers/1 {"image":"s:latest","name":"s"}`,
			"/metadata/labels/pull /spec",
		},
		"a default that could no longer be derived is written": {
			[]string{addLatest, `[JSONPatch{op: 'replace', path: '/spec/containers/1/image', value: 's:1'}]`},
			`add /spec/containers/1 {"image":"s:1","name":"s","imagePullPolicy":"Always"}`, "/spec",
		},
		"two labels stay narrow": {
			[]string{addLabel,
				`[JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('x/y'), value: 'z'}]`},
			added + `; add /metadata/labels/x~1y "z"`, "/metadata/labels/a.io~1b /metadata/labels/x~1y",
		},
		"an index": {
			[]string{`lists.range(size(object.spec.containers)).map(i,
				JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/tty', value: true})`},
			`add /spec/containers/0/tty true`, "/spec/containers/*/tty",
		},
		"an insertion": {
			[]string{`[JSONPatch{op: 'add', path: '/spec/volumes/0', value: Object.spec.volumes{name: 'w'}}]`},
			`add /spec/volumes/0 {"name":"w"}`, "/spec/volumes",
		},
		"a path of which the start is known": {
			[]string{`[JSONPatch{op: 'copy', from: '/metadata/labels/app', path: '/spec/' + request.name}]`},
			`add /spec/web "web"`, "/metadata/labels/app /metadata/name /spec",
		},
		"a failed test skips its own mutation": {
			[]string{`[JSONPatch{op: 'remove', path: '/spec/dnsPolicy'},
				JSONPatch{op: 'test', path: '/spec/restartPolicy', value: 'Never'}]`, addLabel},
			added, "/metadata/labels/a.io~1b /spec/dnsPolicy /spec/restartPolicy",
		},
		"operations are values": {
			[]string{`[true, false].map(b, b ? JSONPatch{op: 'replace', path: '/spec/hostPID', value: b} : null)
				.filter(p, p != null && p.op == 'replace')`},
			`add /spec/hostPID true`, "/spec/hostPID",
		},
	} {
		got, described := mutateBothWays(t, conn, mutationParams(t, nil, c.expressions...), writing(mutatedPod))
		if got != c.want || c.reads != "" && strings.Join(described, " ") != c.reads {
			t.Errorf("%s: got %s, reading %q\nwant %s, reading %q", name, got, described, c.want, c.reads)
		}
	}
}

func TestAMutationThatCannotBeMade(t *testing.T) {
	harness.Computes(t)
	conn := harness.Serve(t, New())
	const (
		widget = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"finalizers":["a"]},"spec":{"list":[1]}}`
		label  = `Object{metadata: Object.metadata{labels: {'a': 'b'}}}`
	)
	doubling := []fields{{"name": "v0", "expression": "Object.spec{a: 1}"}}
	for i := range 40 {
		doubling = append(doubling, fields{
			"name":       fmt.Sprint("v", i+1),
			"expression": fmt.Sprintf("Object.spec{a: variables.v%d, b: variables.v%[1]d}", i),
		})
	}
	forWidgets := fields{"matchConstraints": fields{"resourceRules": []fields{{
		"apiGroups": []string{"example.com"}, "apiVersions": []string{"v1"}, "resources": []string{"widgets"},
		"operations": []string{"CREATE"},
	}}}}
	for _, c := range []struct {
		object     string
		more       fields
		expression string
		want       string
	}{
		{mutatedPod, nil, `Object{spec: Object.spec{hostPid: true}}`, "failed: .*m1.*hostPid: field not declared"},
		{mutatedPod, nil, `Object{spec: Object.status{}}`,
			"failed: .*Object.status stands in the place of Object.spec"},
		{
			mutatedPod, nil, `Object{spec: Object.spec{tolerations: [Object.spec.tolerations{key: 'a'}]}}`,
			"failed: .*may not mutate atomic",
		},
		{mutatedPod, nil, `[JSONPatch{op: 'add', path: '/metadata/labels/n', value: 1}]`, "failed: .*must be a string"},
		{mutatedPod, nil, `[JSONPatch{op: 'add', path: '/spec/a/b', value: 1}]`, "failed: .*missing path"},
		{mutatedPod, nil, `[dyn({'op': 'remove', 'path': '/spec'})]`, "failed: .*holds the type map"},
		{mutatedPod, nil, `dyn({'spec': 1})`, "failed: .*gave the type map, not Object"},
		{mutatedPod, nil, `{'spec': 1}`, "refused: .*mutations.1..expression.*must give a Object"},
		{mutatedPod, nil, `[JSONPatch{op: 'add', pth: '/a'}]`, "refused: .*undefined field 'pth'"},
		{mutatedPod, fields{"denyOnError": true}, `Object{spec: object.absent}`, "denied: 422 .*no such key: absent"},
		{mutatedPod, fields{"variables": doubling}, `Object{spec: variables.v40}`,
			"denied: 403 .*too large for the mutation"},
		{
			mutatedPod, nil, `lists.range(40).map(i, JSONPatch{op: 'copy', from: '/spec', path: '/spec/' + string(i)})`,
			"denied: 403 .*too large for the mutation",
		},
		{mutatedPod, fields{"matchConditions": []fields{{"name": "c", "expression": "false"}}}, "object.absent", "^$"},
		{widget, nil, `Object{spec: Object.spec{list: [2]}}`, "failed: .*no schema for Widget.example.com.*JSONPatch"},
		{widget, forWidgets, `Object{spec: Object.spec{list: [2]}}`, "refused: .*no schema.*JSONPatch"},
		{widget, nil, `Object{metadata: Object.metadata{finalizers: ['b']}}`, `^add /metadata/finalizers/1 "b"; add`},
		{widget, nil, `[JSONPatch{op: 'add', path: '/spec/list/-', value: 2}]`, `; add /spec/list/1 2$`},
	} {
		got, _ := mutateBothWays(t, conn, mutationParams(t, c.more, label, c.expression), writing(c.object))
		if !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("%s: got %s, want %s", c.expression, got, c.want)
		}
	}
}

func TestAMutationCannotUseAWithheldValue(t *testing.T) {
	conn := harness.Serve(t, New())
	for expression, want := range map[string]string{
		`[JSONPatch{op: 'test', path: '/data/a', value: 'YQ=='}]`:                        "grant SecretData",
		`[JSONPatch{op: 'copy', from: '/data', path: '/metadata/labels'}]`:               "grant SecretData",
		`Object{metadata: Object.metadata{labels: object.data}}`:                         "grant SecretData",
		`Object{metadata: Object.metadata{labels: {'has': string(has(object.data.a))}}}`: `{"has":"true"}`,
	} {
		request := writing(`{"apiVersion":"v1","kind":"Secret","metadata":{},"data":{"a":""}}`)
		request.Withheld = []backendv1.Include{backendv1.Include_INCLUDE_SECRET_DATA}
		got, _ := mutateBothWays(t, conn, mutationParams(t, nil, expression), request)
		harness.WantText(t, got, want)
	}
}

func TestAPatchCanReadAnAnnotationThatIsNotWithheld(t *testing.T) {
	conn := harness.Serve(t, New())
	const (
		move = `[JSONPatch{op: 'move', from: '/metadata/annotations%s', path: '/metadata/annotations/new'}]`
		test = `[JSONPatch{op: 'test', path: '/metadata/annotations/%s', value: 'a'}, ` +
			`JSONPatch{op: 'add', path: '/type', value: 'tested'}]`
	)
	for expression, want := range map[string]string{
		fmt.Sprintf(move, "/example.com~1listed"): `add /metadata/annotations/new "a"`,
		fmt.Sprintf(test, "example.com~1listed"):  `add /type "tested"`,
		fmt.Sprintf(move, "/7"):                   "grant SecretData",
		fmt.Sprintf(test, "7"):                    "grant SecretData",
		fmt.Sprintf(move, ""):                     "grant SecretData",
	} {
		request := writing(
			`{"apiVersion":"v1","kind":"Secret","metadata":{"annotations":{"example.com/listed":"a","7":""}}}`)
		request.Withheld = []backendv1.Include{backendv1.Include_INCLUDE_SECRET_DATA}
		got, _ := mutateBothWays(t, conn, mutationParams(t, nil, expression), request)
		harness.WantText(t, got, want)
	}
}

func TestTheRolesFollowFromTheParams(t *testing.T) {
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	validations := fields{"validations": []fields{{"name": "v", "expression": "true"}}}
	for want, params := range map[string][]byte{
		"[ROLE_VALIDATOR]":              mutationParams(t, validations),
		"[ROLE_MUTATOR]":                mutationParams(t, nil, "Object{}"),
		"[ROLE_MUTATOR ROLE_VALIDATOR]": mutationParams(t, validations, "Object{}"),
	} {
		description, err := client.Describe(t.Context(), &backendv1.DescribeRequest{Params: params})
		if got := fmt.Sprint(description.GetRoles()); got != want || len(description.GetInclude()) > 0 {
			t.Errorf("got %v, %v, want %s", description, err, want)
		}
	}
}
