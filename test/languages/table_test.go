package languages

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// tableCase is one call to the backend "table", and its reply.
type tableCase struct {
	Name string

	// The backend is one of: params, their handlers, or the steps of each validator or mutator of Pods.
	Params             string
	Handlers           json.RawMessage
	Validator, Mutator []string
	Reads              []string

	// The call is by default the CREATE of a Pod with that spec.
	Mutate                           bool
	Request, Spec, Object, OldObject json.RawMessage
	View                             []string

	// The reply is one of: a description, a verdict with the spec that its patch leaves, or an error.
	Description, Verdict, Result json.RawMessage
	Error, Says                  string
	FailedRules                  []string
}

func (c tableCase) params(t *testing.T) []byte {
	handlers := c.Handlers
	if handlers == nil {
		var scripts []map[string]any
		for _, steps := range append(c.Validator, c.Mutator...) {
			scripts = append(scripts, map[string]any{
				"do": strings.Fields(steps), "mutator": c.Mutator != nil, "resources": []string{"pods"},
				"reads": append([]string{}, c.Reads...),
			})
		}
		handlers = encode(t, scripts)
	}
	return []byte(cmp.Or(c.Params, fmt.Sprintf(`{"handlers":%s}`, handlers)))
}

func (c tableCase) object(t *testing.T) *jsondoc.Value {
	switch {
	case string(c.Object) == "null":
		return nil
	case c.Object != nil:
		return parse(t, c.Object)
	}
	return parse(t, fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Pod","spec":%s}`, cmp.Or(string(c.Spec), "{}")))
}

func (c tableCase) call(t *testing.T, conn *grpc.ClientConn, view *reads.Set) (*backendv1.Verdict, []byte, error) {
	request := &backendv1.Request{
		Kind:      &backendv1.GroupVersionKind{Version: "v1", Kind: "Pod"},
		Resource:  &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"},
		Namespace: "shop", Name: "web", Operation: backendv1.Operation_OPERATION_CREATE, OldObject: c.OldObject,
		View: c.View,
	}
	if c.Request != nil {
		proto.Merge(request, decode(t, c.Request, &backendv1.Request{}))
	}
	if object := c.object(t); object != nil {
		request.Object = view.View(object)
	}
	if c.Mutate || c.Mutator != nil {
		out, err := backendv1.NewMutatorServiceClient(conn).Mutate(t.Context(),
			&backendv1.MutateRequest{Request: request, Params: c.params(t)})
		return out.GetVerdict(), out.GetPatch(), err
	}
	out, err := backendv1.NewValidatorServiceClient(conn).Validate(t.Context(),
		&backendv1.ValidateRequest{Request: request, Params: c.params(t)})
	return out.GetVerdict(), nil, err
}

func (c tableCase) run(t *testing.T, conn *grpc.ClientConn) {
	if c.Description != nil {
		description, err := backendv1.NewBackendServiceClient(conn).Describe(t.Context(),
			&backendv1.DescribeRequest{Params: c.params(t), ClusterGranted: true})
		harness.Check(t, err)
		wantMessage(t, description, c.Description)
		return
	}
	view, err := reads.Parse(c.View)
	harness.Check(t, err)
	verdict, patch, err := c.call(t, conn, view)
	if c.Error != "" {
		c.wantError(t, status.Convert(err))
		return
	}
	harness.Check(t, err)
	// Kubernetes' own errors, which the Go SDK takes, start with their type.
	wantMessage(t, decode(t, []byte(strings.ReplaceAll(protojson.Format(verdict), "Invalid value: ", "")),
		&backendv1.Verdict{}), c.Verdict)
	if c.Result == nil {
		if len(patch) > 0 {
			t.Errorf("want no patch, got %s", patch)
		}
		return
	}
	operations, err := jsondoc.ParsePatch(patch)
	harness.Check(t, err)
	patched, err := reply.Apply(c.object(t), view, operations)
	harness.Check(t, err)
	if !jsondoc.Equal(patched.Get("spec"), parse(t, c.Result)) {
		t.Errorf("the patch %s turns %s into %s, want %s", patch, c.Spec, patched.Get("spec").Bytes(), c.Result)
	}
}

func (c tableCase) wantError(t *testing.T, got *status.Status) {
	var failed []string
	for _, detail := range got.Details() {
		failed = append(failed, detail.(*backendv1.CallError).GetFailedRules()...)
	}
	if got.Code().String() != c.Error || !strings.Contains(got.Message(), c.Says) ||
		!gocmp.Equal(failed, c.FailedRules) {
		t.Errorf("want %s, %q and the failed rules %q, got %v and %q", c.Error, c.Says, c.FailedRules, got, failed)
	}
}

func wantMessage(t *testing.T, got proto.Message, wanted []byte) {
	t.Helper()
	if diff := gocmp.Diff(decode(t, wanted, got.ProtoReflect().New().Interface()), got,
		protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func decode(t *testing.T, data []byte, into proto.Message) proto.Message {
	t.Helper()
	harness.Check(t, protojson.Unmarshal(data, into))
	return into
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	harness.Check(t, err)
	return data
}

func parse(t *testing.T, data []byte) *jsondoc.Value {
	t.Helper()
	value, err := jsondoc.Parse(data)
	harness.Check(t, err)
	return value
}

// readsBeyondTheLimits returns validators that declare more than a description can list.
func readsBeyondTheLimits() (cases []tableCase) {
	many := func(prefix string) (pointers []string) {
		for i := range reads.MaxPointers {
			pointers = append(pointers, fmt.Sprint(prefix, i))
		}
		return pointers
	}
	long := strings.Repeat("é", reads.MaxPointerBytes/2)
	for described, declared := range map[string][]string{
		`"", "/spec/replicas"`:          append(many("/"), "/*/replicas"),
		`"", "/spec/template"`:          append(many("/data/"), "/data", "/spec/template/spec/containers/*/image"),
		`"", "/spec/*", "/spec/paused"`: {"/" + long, "/spec/paused", "/*/*/replicas", "/*"},
		`"", "/spec"`:                   append(many("/spec/"), "/spec/replicas"),
		`""`:                            {"/metadata/labels/" + long},
	} {
		cases = append(cases, tableCase{
			Name: "reads shortened to " + described, Validator: []string{"allow"}, Reads: declared,
			Description: []byte(`{
				"sharedCalls": true, "reuseMillis": 60000, "roles": ["ROLE_VALIDATOR"],
				"rules": [{
					"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"],
					"operations": ["OPERATION_CREATE", "OPERATION_UPDATE"]
				}],
				"reads": [` + described + `]
			}`),
		})
	}
	return cases
}

func TestEachSDKGivesTheSameReplies(t *testing.T) {
	var cases []tableCase
	harness.Check(t, yaml.UnmarshalStrict([]byte(read(t, "testdata/table.yaml")), &cases))
	// The object and its spec are two levels.
	deep := strings.Repeat("[", jsondoc.MaxDepth-2) + "9007199254740993" + strings.Repeat("]", jsondoc.MaxDepth-2)
	cases = append(cases, tableCase{
		Name: "the deepest object", Mutator: []string{"remove"}, Verdict: []byte(`{"allow":{}}`),
		Spec: []byte(`{"a":1,"b":` + deep + `}`), Result: []byte(`{"b":` + deep + `}`),
	})
	cases = append(cases, readsBeyondTheLimits()...)
	inEachLanguage(t, func(t *testing.T, language string) {
		command := twin(t, "table", language, "--plaintext")
		command.Env = append(command.Env, "REUSE_ANSWERS=1")
		b := harness.StartBackend(t, command)
		conn := dial(t, b.Address)
		for _, c := range cases {
			t.Run(c.Name, func(t *testing.T) { c.run(t, conn) })
		}
		t.Run("any edit", func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			for range 300 {
				c := tableCase{Mutator: []string{"become-old"}, Verdict: []byte(`{"allow":{}}`)}
				c.Spec = encode(t, []any{"old", randomJSON(random, 3)})
				c.Result = encode(t, []any{"new", randomJSON(random, 3)})
				c.OldObject = fmt.Appendf(nil, `{"spec":%s}`, c.Result)
				c.run(t, conn)
			}
		})
		b.Kill()
		if log := b.Log.String(); !strings.Contains(log, `"stack"`) || strings.Contains(log, "not-for-the-log") {
			t.Errorf("the log must have the stack of a crash, and not its object:\n%s", log)
		}
	})
}

// randomJSON draws from so few values that two documents have much in common.
func randomJSON(random *rand.Rand, depth int) any {
	scalars := []any{nil, true, false, 0, 1, 0.5, "", "1", int64(1<<53 + 1), int64(1<<53 + 2)}
	kind := random.IntN(4)
	if depth == 0 || kind == 0 {
		return scalars[random.IntN(len(scalars))]
	}
	keys := []string{"", "a", "~1/", "0", "__proto__"}
	list := []any{}
	members := map[string]any{}
	for range random.IntN(5) {
		value := randomJSON(random, depth-1)
		list = append(list, value)
		members[keys[random.IntN(len(keys))]] = value
	}
	if kind == 1 {
		return members
	}
	return list
}
