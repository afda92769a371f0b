//go:build linux

// Package bench measures the gateway against native webhooks and other policy engines, with real
// processes. `make bench` prints the table. No figure ever fails a test.
package bench

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

var (
	rowsFlag = flag.String("rows", "",
		"groups of rows to run, of "+strings.Join(groupNames(), ",")+" (default all)")
	roundsFlag   = flag.Int("rounds", 5, "rounds for each set-up")
	roundFlag    = flag.Duration("round", 1500*time.Millisecond, "length of a round")
	opaFlag      = flag.String("opa", "", "path of OPA, whose row is not run without it")
	baselineFlag = flag.String("baseline", "",
		"absolute path of the admitgate to compare with (default the last release, built from git history)")
	plaintextFlag = flag.Bool("plaintext", false, "call backends without TLS, which native webhooks cannot do")
)

// group is rows that share their set-ups.
type group struct {
	name string
	run  func(*bench)
}

var groups = []group{
	{"policies", (*bench).manyPolicies},
	{"webhooks", (*bench).againstWebhooks},
	{"baseline", (*bench).againstBaseline},
	{"validator", (*bench).oneValidator},
	{"waiting", (*bench).waitingMutators},
	{"views", (*bench).viewOfALargeObject},
	{"mutators", (*bench).mutatorsAgainstValidators},
	{"unmatched", (*bench).unmatchedBackends},
	{"hung", (*bench).hungBackends},
	{"events", (*bench).refusalsWithEvents},
	{"growth", (*bench).growth},
	{"bindings", (*bench).manyBindings},
	{"changes", (*bench).changesInALargeCluster},
}

func groupNames() (names []string) {
	for _, g := range groups {
		names = append(names, g.name)
	}
	return names
}

// bench runs one group. What it starts ends with the group, and so takes no CPU from the next.
type bench struct {
	testing.TB
	*report
	rounds int
	round  time.Duration
	// quick is set in TestSetUpsWork, which only shows that each set-up works.
	quick    bool
	ca       *harness.CA
	cleanups []func()
}

func (b *bench) Cleanup(f func()) { b.cleanups = append(b.cleanups, f) }

// size returns a count for the benchmark, or a smaller one for TestSetUpsWork.
func (b *bench) size(full, quick int) int {
	if b.quick {
		return quick
	}
	return full
}

// baseline returns the program that this tree's gateway is compared with.
func (b *bench) baseline() string {
	switch {
	case *baselineFlag != "":
		return *baselineFlag
	case b.quick:
		return release.Current(b).Gateway
	default:
		return release.Last(b).Gateway
	}
}

func (g group) measure(b *bench) {
	b.ca = harness.NewCA(b)
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
	}()
	g.run(b)
}

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// BenchmarkTable keeps its own time, so it wants -benchtime 1x.
func BenchmarkTable(b *testing.B) {
	if *roundsFlag < 1 || *roundFlag <= 0 {
		b.Fatal("-rounds and -round must be above 0")
	}
	for _, p := range peers {
		harness.Check(b, p.checkFlags())
	}
	names := groupNames()
	if *rowsFlag != "" {
		names = strings.Split(*rowsFlag, ",")
	}
	var chosen []group
	for _, name := range names {
		i := slices.Index(groupNames(), name)
		if i < 0 {
			b.Fatalf("-rows: %q is none of %v", name, groupNames())
		}
		chosen = append(chosen, groups[i])
	}
	var table report
	for _, g := range chosen {
		start := time.Now()
		g.measure(&bench{TB: b, report: &table, rounds: *roundsFlag, round: *roundFlag})
		fmt.Fprintf(os.Stderr, "measured %s in %v\n", g.name, time.Since(start).Round(time.Second))
	}
	transport := "TLS"
	if *plaintextFlag {
		transport = "plaintext"
	}
	fmt.Printf("\nMedians of %d rounds of %v, with the lowest and highest round. %d cores, %s, %s to backends.\n\n%s\n",
		*roundsFlag, *roundFlag, runtime.NumCPU(), runtime.Version(), transport, &table)
}

// TestSetUpsWork keeps the benchmark from rotting: each set-up must mutate,
// refuse, and answer a moment's load without an error.
func TestSetUpsWork(t *testing.T) {
	for _, g := range groups {
		t.Run(g.name, func(t *testing.T) {
			g.measure(&bench{TB: t, report: &report{}, rounds: 1, round: time.Millisecond, quick: true})
		})
	}
}
