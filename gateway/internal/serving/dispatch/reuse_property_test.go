package dispatch_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/grpcclient"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/cel" //nolint:depguard // The property holds the gateway and cel together.
)

// celPolicies are the params of cel, with a word of celWords in the place of %[1]s.
var celPolicies = []string{
	celValidation(`expression: "object.spec.containers.all(c, c.image != '%[1]s')", reason: Invalid`),
	celValidation(`expression: "object.metadata.labels.team != '%[1]s'", field: metadata.labels`),
	celValidation(`expression: "namespaceObject.metadata.labels.tier != '%[1]s'"`),
	celValidation(`expression: "request.namespace != '%[1]s' || request.dryRun"`),
	celValidation(`expression: "request.name != '%[1]s'"`),
	celValidation(`expression: "request.userInfo.username != '%[1]s'"`),
	celValidation(`expression: "request.options.fieldManager != '%[1]s'"`),
	celValidation(`expression: "object.metadata.uid != '%[1]s'"`),
	celValidation(`expression: "oldObject == null || oldObject.spec.containers[0].image != '%[1]s'"`),
	celValidation(`expression: "object.spec.containers[0].image != '%[1]s'", messageExpression: object.metadata.name`),
	celValidation(`expression: "false", matchRules: [{resourceNames: [%[1]s], ` + celPods + `}]`),
	celValidation(`expression: "object.metadata.labels.?set.orValue('') != '%[1]s'"`),
	celMutation(`'/metadata/labels/set', value: '%[1]s'`),
	celMutation(`'/metadata/labels/team', value: object.spec.containers[0].image + '%[1]s'`),
	celMutation(`'/metadata/labels/by', value: request.userInfo.username + '%[1]s'`),
	celMutation(`'/metadata/labels/tier', value: namespaceObject.metadata.labels.tier + '%[1]s'`),
	celMutation(`'/metadata/name', value: '%[1]s'`),
}

var celWords = []string{"red", "blue"}

const celPods = "apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]"

func celValidation(fields string) string {
	return "{matchConstraints: {resourceRules: [{" + celPods + "}]}, validations: [{name: v, " + fields + "}]}"
}

func celMutation(pathAndValue string) string {
	return "{mutations: [{name: m, matchRules: [{" + celPods + "}], patchType: JSONPatch, " +
		`expression: "[JSONPatch{op: 'add', path: ` + pathAndValue + `}]"}]}`
}

// tiers is a cluster whose namespaces each have one label.
type tiers struct {
	cluster.None
	of map[string]string
}

func (c tiers) Namespace(_ context.Context, name string) (labels.Set, []byte, error) {
	metadata := fmt.Appendf(nil, `{"metadata":{"name":%q,"labels":{"tier":%q}}}`, name, c.of[name])
	return labels.Set{"tier": c.of[name]}, metadata, nil
}

// celGateway is a dispatcher in front of a real cel, with or without the two features that save calls.
type celGateway struct {
	reusing
	reuses, shares bool
	connection     backend.Connection
	backends       map[string]*backend.Backend
	// reused counts the answers that were reused, and streams the shared calls.
	reused, streams atomic.Int64
}

func newCELGateway(t *testing.T, address string, reuses, shares bool) *celGateway {
	g := &celGateway{reuses: reuses, shares: shares}
	hideSharing := func(
		ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker,
		options ...grpc.CallOption,
	) error {
		err := invoke(ctx, method, in, out, conn, options...)
		if description, ok := out.(*backendv1.DescribeResponse); ok && !shares {
			description.SharedCalls = false
		}
		return err
	}
	countStreams := func(
		ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer,
		options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		if method == backendv1.StreamService_Stream_FullMethodName {
			g.streams.Add(1)
		}
		return open(ctx, desc, conn, method, options...)
	}
	var err error
	g.connection, err = grpcclient.Dial(address, nil, replyroom.New(),
		grpc.WithChainUnaryInterceptor(hideSharing), grpc.WithChainStreamInterceptor(countStreams))
	harness.Check(t, err)
	t.Cleanup(g.connection.Close)
	return g
}

func (g *celGateway) apply(t *testing.T, name, spec string) {
	if !g.reuses {
		spec = fields(spec, "reuseAnswers: 0s")
	}
	config := fake.Config(name, spec)
	client := g.connection.Client(&config.Spec)
	description, err := client.Describe(t.Context())
	harness.Check(t, err)
	g.backends[name] = backend.New(config, description, client)
	g.set(slices.Collect(maps.Values(g.backends))...)
}

func (g *celGateway) except(name string, exceptions []*verdict.Exception) {
	g.backends[name] = g.backends[name].WithExceptions(exceptions)
	g.set(slices.Collect(maps.Values(g.backends))...)
}

// admit takes a write through both phases, and returns all that the apiserver is told.
func (g *celGateway) admit(t *testing.T, body []byte) (told string) {
	r, err := review.Parse(body)
	harness.Check(t, err)
	for _, route := range []routing.Route{mutate, validate} {
		result, err := g.Decide(t.Context(), route, r, apis.MaxTimeout)
		harness.Check(t, err)
		decision, _ := json.Marshal(result.Decision)
		told += fmt.Sprintln(string(decision), string(result.Patch.Bytes()))
		for _, o := range result.Outcomes {
			told += fmt.Sprintln(o.Backend, o.Result(), o.Verdict.GetFindings())
			if o.Reused {
				g.reused.Add(1)
			}
		}
		r = r.WithObject(result.Object)
	}
	return told
}

func (g generator) celSpec() string {
	return fields("timeout: 30s", "params: "+fmt.Sprintf(g.pick(celPolicies...), g.pick(celWords...)),
		g.pick("", "", "mode: Warn"), g.pick("", "", "existingViolations: Allow"),
		g.pick("", "", "", "namespaceSelector: {matchLabels: {tier: red}}"))
}

func (g generator) podWrite() []byte {
	word := func() string { return g.pick(celWords...) }
	name, namespace := word(), word()
	pod := func() string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q,"namespace":%q,"uid":%q,`+
			`"labels":{"team":%q}},"spec":{"containers":[{"name":"app","image":%q}]}}`,
			name, namespace, word(), word(), word())
	}
	operation := g.pick(`"CREATE"`, `"CREATE"`, `"UPDATE","oldObject":`+pod())
	return fmt.Appendf(nil, `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"%d",`+
		`"kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},"name":%q,"namespace":%q,`+
		`"userInfo":{"username":%q},"options":{"fieldManager":%q},"dryRun":%s,"operation":%s,"object":%s}}`,
		g.random.Int64(), name, namespace, word(), word(), g.pick("false", "false", "true"), operation, pod())
}

func (g generator) exceptions() []*verdict.Exception {
	exception := &apis.AdmissionException{Spec: apis.ExceptionSpec{
		Namespaces: []string{g.pick(celWords...)}, Expires: "2100-01-01T00:00:00Z",
		Roles: []apis.Role{apis.Validator, apis.Mutator},
	}}
	exception.Name = "spared"
	return []*verdict.Exception{verdict.NewException(exception)}[:g.random.IntN(2)]
}

// edit makes one random change of the params, of the exceptions or of a namespace's label, for all the gateways.
func (g generator) edit(t *testing.T, gateways []*celGateway, in tiers) {
	name := g.pick(slices.Sorted(maps.Keys(gateways[0].backends))...)
	what, spec, exceptions := g.pick("params", "exceptions", "labels"), g.celSpec(), g.exceptions()
	if what == "labels" {
		in.of[g.pick(celWords...)] = g.pick(celWords...)
		return
	}
	for _, gateway := range gateways {
		if what == "params" {
			gateway.apply(t, name, spec)
		} else {
			gateway.except(name, exceptions)
		}
	}
}

func TestReuseAndSharedCallsChangeNoDecision(t *testing.T) {
	server := cel.New()
	server.Logger = slog.New(slog.DiscardHandler)
	address := harness.Serve(t, server).Target()
	plain := newCELGateway(t, address, false, false)
	gateways := []*celGateway{
		plain, newCELGateway(t, address, true, false), newCELGateway(t, address, false, true),
		newCELGateway(t, address, true, true),
	}
	for seed := range uint64(rounds(10)) {
		g := generator{random: rand.New(rand.NewPCG(seed, 26))}
		in := tiers{of: map[string]string{"red": "red", "blue": "blue"}}
		for _, gateway := range gateways {
			gateway.reusing = newReusing(dispatch.Options{Cluster: in})
			gateway.backends = map[string]*backend.Backend{}
		}
		for i := range 6 {
			spec := g.celSpec()
			for _, gateway := range gateways {
				gateway.apply(t, fmt.Sprint("b", i), spec)
			}
		}
		for step := range 20 {
			g.edit(t, gateways, in)
			var writes sync.WaitGroup
			for range 4 {
				body := g.podWrite()
				writes.Go(func() {
					want := plain.admit(t, body)
					for _, gateway := range gateways[1:] {
						if got := gateway.admit(t, body); got != want {
							t.Errorf("seed %d, step %d, reuse %t, sharing %t: %s gives\n%swant\n%s",
								seed, step, gateway.reuses, gateway.shares, body, got, want)
						}
					}
				})
			}
			writes.Wait()
			if t.Failed() {
				return
			}
		}
	}
	for _, g := range gateways {
		t.Logf("reuse %t, sharing %t: %d answers reused, %d shared calls", g.reuses, g.shares, g.reused.Load(),
			g.streams.Load())
		const trials = 1
		if (g.reused.Load() > 0) != g.reuses || (g.streams.Load() > trials) != g.shares {
			t.Error("a feature is not as it was set")
		}
	}
}
