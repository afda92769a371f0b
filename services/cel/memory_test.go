package cel

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/sdk"
)

func liveBytes() int {
	runtime.GC()
	runtime.GC() // The first leaves what pools hold.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestCompiledParamsStayWithinTheirMemory(t *testing.T) {
	harness.Computes(t)
	for name, c := range map[string]struct {
		sets, limitMiB int
		expressions    []string
	}{
		"typical": {
			1000, 48, []string{
				"object.spec.containers.all(c, c.image.startsWith('registry.example.com/'))",
				"'team' in object.metadata.labels",
			},
		},
		"validations": {60, 80, several(200, "true")},
		"patterns":    {60, 80, several(4, "'a'.matches('#"+strings.Repeat("a{1000}", 10)+"')")},
		"selections":  {60, 80, several(8, series(4, "object"+strings.Repeat(".a", 230), "&&"))},
	} {
		t.Run(name, func(t *testing.T) {
			client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
			describe := func(i int) {
				expressions := append([]string{}, c.expressions...)
				expressions[0] += fmt.Sprintf(" && %d > 0", i)
				_, err := client.Describe(t.Context(),
					&backendv1.DescribeRequest{Params: teamParams(t, nil, expressions...)})
				harness.Check(t, err)
			}
			describe(c.sets)
			before := liveBytes()
			for i := range c.sets {
				describe(i)
			}
			kept := liveBytes() - before
			t.Logf("%d sets keep %d KiB", c.sets, kept>>10)
			if kept > c.limitMiB<<20 {
				t.Errorf("that is over %d MiB", c.limitMiB)
			}
		})
	}
}

func TestVariablesKeepAboutWhatTheMeterAllows(t *testing.T) {
	harness.Computes(t)
	for _, item := range []string{
		"i", "[[[[i]]]]", "{1: {1: {1: i}}}", "[].map(j, j)", "{}.transformMap(k, v, v)", "[i] + [i]", "''.split(',')",
		strings.Repeat("optional.of(", 10) + "i" + strings.Repeat(")", 10),
		"url('https://a/?b')", "url('https://a/?b').getQuery()", "semver('1.1.1-a.a.a.a.a.a.a.a.a')",
		"quantity('1e900').add(1)",
	} {
		t.Run(item, func(t *testing.T) {
			c := mustCompiler(t)
			for i := range 40 {
				harness.Check(t, c.declare(registrationv1.Variable{
					Name: fmt.Sprint("v", i), Expression: "lists.range(10000).map(i, " + item + ")",
				}))
			}
			e, err := c.compileVariable(series(40, "size(variables.v#) > 0", " && "))
			harness.Check(t, err)
			in := newInput(&sdk.Request{}, nil, c.variables, nil)
			before := liveBytes()
			_, err = e.evaluate(t.Context(), in)
			kept := liveBytes() - before
			runtime.KeepAlive(in)
			if !meter.IsTooCostly(err) || kept > meter.MaxBuiltBytes*3/2 {
				t.Errorf("got %v, and %d MiB are kept", err, kept>>20)
			}
		})
	}
}
