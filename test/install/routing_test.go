package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/internal/harness"
)

const configMaps = "/api/v1/namespaces/default/configmaps"

// sender returns a function that makes a write as a dry run, far quicker than
// kubectl. The agent marks it in the audit log.
func (r *release) sender() func(agent, method, path, body string) error {
	client, err := rest.HTTPClientFor(r.Config)
	harness.Check(r.t, err)
	return func(agent, method, path, body string) error {
		request, err := http.NewRequest(method, strings.TrimSuffix(r.Config.Host, "/")+path+"?dryRun=All",
			strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("User-Agent", agent)
		if method == http.MethodPatch {
			request.Header.Set("Content-Type", "application/merge-patch+json")
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if reply, _ := io.ReadAll(response.Body); response.StatusCode >= 300 {
			return fmt.Errorf("%s %s: %s", method, path, reply)
		}
		return nil
	}
}

func TestNoWriteSlipsThroughWhileABackendMoves(t *testing.T) {
	r := running(t)
	moving := func(dedicated bool) string {
		return r.scripted("mover", no+core("configmaps"), fmt.Sprint("dedicated: ", dedicated))
	}
	r.enforce(moving(false), r.scripted("stays", core("configmaps")))
	send, deleting := r.sender(), make(chan struct{})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var writer errgroup.Group
	writer.Go(func() error {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			err := send("", "POST", configMaps, `{"metadata": {"name": "a"}}`)
			select {
			case <-deleting:
				if err == nil {
					continue
				}
			default:
			}
			if err := harness.Lacks(fmt.Sprint(err), "mover: refused"); err != nil {
				return err
			}
		}
		return nil
	})
	r.enforce(moving(true))
	r.awaitEntries("validating", failEntry, "mover.admitgate.io")
	r.enforce(moving(false))
	r.awaitEntries("validating", failEntry)
	r.enforce(moving(true))
	close(deleting)
	r.kubectl("delete", "admissionbackend", "mover")
	r.awaitEntries("validating", failEntry)
	stop()
	harness.Check(t, writer.Wait())
}

// write is a request, with what the apiserver knows of it.
type write struct {
	method, path, body string
	versions           []string // each group/version of its resource
	resource           string   // with any subresource
	exempt             bool
}

func writes() []write {
	const named, space = `{"metadata": {"name": "subject"}}`, "/namespaces/generated/"
	v1, apps, rbac := []string{"/v1"}, []string{"apps/v1"}, []string{"rbac.authorization.k8s.io/v1"}
	scaling, events := []string{"autoscaling/v1", "autoscaling/v2"}, []string{"/v1", "events.k8s.io/v1"}
	const hpa = "horizontalpodautoscalers"
	return []write{
		{"POST", "/api/v1" + space + "configmaps", named, v1, "configmaps", false},
		{"PATCH", "/apis/apps/v1" + space + "deployments/subject", "{}", apps, "deployments", false},
		{"PATCH", "/apis/apps/v1" + space + "deployments/subject/scale", "{}", apps, "deployments/scale", false},
		{"PATCH", "/apis/apps/v1" + space + "deployments/subject/status", "{}", apps, "deployments/status", false},
		{"DELETE", "/apis/apps/v1" + space + "deployments/subject", "", apps, "deployments", false},
		{"POST", "/api/v1/namespaces", named, v1, "namespaces", false},
		{"POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", named, rbac, "clusterroles", false},
		{"PATCH", "/apis/autoscaling/v1" + space + hpa + "/subject", "{}", scaling, hpa, false},
		{"PATCH", "/apis/autoscaling/v2" + space + hpa + "/subject", "{}", scaling, hpa, false},
		{"PATCH", "/apis/autoscaling/v1" + space + hpa + "/subject/status", "{}", scaling, hpa + "/status", false},
		{"DELETE", "/api/v1" + space + "events/subject", "", events, "events", false},
		{"DELETE", "/apis/events.k8s.io/v1" + space + "events/subject", "", events, "events", false},
		{
			"POST", "/apis/coordination.k8s.io/v1" + space + "leases", named, []string{"coordination.k8s.io/v1"},
			"leases", true,
		},
		{"POST", "/api/v1/nodes", named, v1, "nodes", true},
	}
}

// generated is a backend with one role. Each of its rules is group, version, resource, operation and scope.
type generated struct {
	name, role string
	closed     bool
	rules      [][5]string
}

func generate(random *rand.Rand, name string) generated {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	g, all := generated{name: name, role: pick("Mutator", "Validator"), closed: random.IntN(2) == 0}, writes()
	for range 1 + random.IntN(3) {
		like := all[random.IntN(len(all))]
		group, version, _ := strings.Cut(pick(like.versions...), "/")
		resource, _, _ := strings.Cut(like.resource, "/")
		g.rules = append(g.rules, [5]string{
			pick(group, group, "*"), pick(version, version, "*"),
			pick(like.resource, like.resource, like.resource, resource+"/*", "*", "*/*", "*/status"),
			pick(like.operation(), like.operation(), "*"), pick("*", "*", "Namespaced", "Cluster"),
		})
	}
	return g
}

func (w write) operation() string {
	return map[string]string{"POST": "CREATE", "PATCH": "UPDATE", "DELETE": "DELETE"}[w.method]
}

func (g generated) manifest(r *release) string {
	var rules []string
	for _, rule := range g.rules {
		rules = append(rules,
			fmt.Sprintf("{apiGroups: [%q], apiVersions: [%q], resources: [%q], operations: [%q], scope: %q}", rule[0],
				rule[1], rule[2], rule[3], rule[4]))
	}
	return r.scripted(g.name, fmt.Sprintf("roles: [%s], annotations: {called: x}, rules: [%s]", g.role,
		strings.Join(rules, ", ")),
		"failurePolicy: "+map[bool]string{true: "Fail", false: "Ignore"}[g.closed])
}

// wants says whether a native webhook with these rules would get the write, but for the exemptions.
func (g generated) wants(w write) bool {
	fits := func(pattern, value string) bool { return pattern == "*" || pattern == value }
	scope := map[bool]string{true: "Namespaced", false: "Cluster"}[strings.Contains(w.path, "/generated/")]
	resource, sub, _ := strings.Cut(w.resource, "/")
	return slices.ContainsFunc(g.rules, func(rule [5]string) bool {
		ruleResource, ruleSub, _ := strings.Cut(rule[2], "/")
		return fits(ruleResource, resource) && fits(ruleSub, sub) && (!w.exempt || ruleResource != "*") &&
			fits(rule[3], w.operation()) && fits(rule[4], scope) &&
			slices.ContainsFunc(w.versions, func(served string) bool {
				group, version, _ := strings.Cut(served, "/")
				return fits(rule[0], group) && fits(rule[1], version)
			})
	})
}

// convertedFor returns the versions for which a validator gets a write once more: those
// of the rules that cover it only by conversion, while other rules name other versions.
func (g generated) convertedFor(w write) map[string]bool {
	written := "/v1"
	if rest, grouped := strings.CutPrefix(w.path, "/apis/"); grouped {
		written = strings.Join(strings.Split(rest, "/")[:2], "/")
	}
	asWritten := w
	asWritten.versions = []string{written}
	versions := map[string]bool{}
	for _, rule := range g.rules {
		alone := generated{rules: [][5]string{rule}}
		masked := rule[1] != "*" && slices.ContainsFunc(g.rules, func(other [5]string) bool {
			return other[1] != rule[1] && overlap(rule, other)
		})
		if g.role == "Validator" && masked && alone.wants(w) && !alone.wants(asWritten) {
			versions[rule[1]] = true
		}
	}
	return versions
}

func overlap(a, b [5]string) bool {
	meet := func(x, y string) bool { return x == y || x == "*" || y == "*" }
	resourceA, subA, _ := strings.Cut(a[2], "/")
	resourceB, subB, _ := strings.Cut(b[2], "/")
	return meet(a[0], b[0]) && meet(resourceA, resourceB) && meet(subA, subB) && meet(a[3], b[3]) && meet(a[4], b[4])
}

// The apiserver puts a webhook's name before its audit annotations, so the
// audit log tells which entry each backend was called through.
func TestGeneratedRulesReachEachBackendOnceThroughTheRightEntry(t *testing.T) {
	r := running(t)
	r.Objects.CreateNamespaces(t, "generated")
	r.kubectl("create", "deployment", "subject", "--image=a", "--namespace=generated")
	r.Objects.In("generated").Create(t, autoscaler("v2")+"\n"+
		`{"apiVersion": "v1", "kind": "Event", "metadata": {"name": "subject"}, `+
		`"involvedObject": {"namespace": "generated"}}`).OK(t)
	send, through := r.sender(), map[string]int{}
	for seed := range uint64(8) {
		random, backends, manifests := rand.New(rand.NewPCG(seed, 1)), []generated{}, ""
		for i := range 4 + random.IntN(6) {
			g := generate(random, fmt.Sprintf("s%d-b%d", seed, i))
			backends, manifests = append(backends, g), manifests+g.manifest(r)
		}
		r.enforce(manifests)
		registered := slices.Concat(r.entries("mutating"), r.entries("validating"))
		dedicated := func(g generated) bool {
			return slices.ContainsFunc(registered, func(e registrationv1.MutatingWebhook) bool {
				return e.Name == g.name+".admitgate.io"
			})
		}

		want, calls := map[string][]string{}, map[string]int{}
		for i, w := range writes() {
			agent := fmt.Sprintf("seed %d write %d: %s %s", seed, i, w.method, w.path)
			harness.Check(t, send(agent, w.method, w.path, w.body))
			want[agent] = nil
			for _, g := range backends {
				if !g.wants(w) {
					continue
				}
				entry, kind := ignoreEntry, ignoreEntry
				if dedicated(g) {
					entry, kind = g.name+".admitgate.io", "dedicated"
				} else if slices.ContainsFunc(backends, func(o generated) bool {
					return o.role == g.role && o.closed && !dedicated(o) && o.wants(w)
				}) {
					entry, kind = failEntry, failEntry
				}
				want[agent] = append(want[agent], entry+"/"+g.name+".called")
				calls[g.name]++
				through[kind]++
				for range g.convertedFor(w) {
					want[agent] = append(want[agent], g.name+".converted/"+g.name+".called")
					calls[g.name]++
					through["converted"]++
				}
			}
		}
		harness.Eventually(t, func() error {
			return errors.Join(compareAudit(r, want), compareCalls(r, backends, calls))
		})
		r.kubectl("delete", "admissionbackends", "--all", "--wait=false")
	}
	t.Logf("calls through each kind of entry: %v", through)
	if len(through) != 4 {
		t.Error("the generated rules leave a kind of entry untried")
	}
}

var convertedEntry = regexp.MustCompile(`\.converted-.*/`)

func compareAudit(r *release, want map[string][]string) (err error) {
	missing := maps.Clone(want)
	for _, e := range r.audited() {
		if keys, ours := want[e.UserAgent]; ours {
			delete(missing, e.UserAgent)
			got := slices.DeleteFunc(slices.Sorted(maps.Keys(e.Annotations)), func(key string) bool {
				return !strings.HasSuffix(key, ".called")
			})
			for i := range got {
				got[i] = convertedEntry.ReplaceAllString(got[i], ".converted/")
			}
			slices.Sort(got)
			slices.Sort(keys)
			if !slices.Equal(got, keys) {
				err = errors.Join(err, fmt.Errorf("%s: got %q, want %q", e.UserAgent, got, keys))
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%d writes are not in the audit log", len(missing))
	}
	return err
}

func compareCalls(r *release, backends []generated, want map[string]int) (err error) {
	for _, g := range backends {
		if got := len(r.backend.Log.Find("call", "id", g.name, "name", "subject")); got != want[g.name] {
			err = errors.Join(err, fmt.Errorf("%v got %d calls, want %d", g, got, want[g.name]))
		}
	}
	return err
}
