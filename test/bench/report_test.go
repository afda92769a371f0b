//go:build linux

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// quantity is one figure of a sample.
type quantity struct {
	format string
	of     func(sample) float64
}

var (
	rate    = quantity{"%.0f/s", func(s sample) float64 { return s.rate }}
	latency = quantity{"%.2f ms", func(s sample) float64 { return s.latency }}
	peak    = quantity{"%.0f MiB", func(s sample) float64 { return s.peak }}
	// serverCPU is that of the process that terminates a review.
	serverCPU = cpuOf("server")
)

func cpuOf(kind string) quantity {
	return quantity{"%.0f µs", func(s sample) float64 { return s.cpu[kind] }}
}

func (q quantity) values(samples []sample) []float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = q.of(s)
	}
	return values
}

func (q quantity) median(samples []sample) string {
	return fmt.Sprintf(q.format, median(q.values(samples)))
}

func (q quantity) highest(samples []sample) string {
	return fmt.Sprintf(q.format, slices.Max(q.values(samples)))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// report collects the rows of the table, and of the one that explains the apiserver's rows.
type report struct{ rows, writes []string }

// compare adds a row for the ratio of two set-ups, taken round by round.
func (r *report) compare(measure string, q quantity, these, those []sample) {
	ratios := q.values(these)
	for i, other := range q.values(those) {
		ratios[i] /= other
	}
	pods := string(these[0].pods)
	if those[0].pods != these[0].pods {
		pods += " against " + string(those[0].pods)
	}
	r.rows = append(r.rows, tableRow(measure, pods, fmt.Sprint(these[0].clients),
		fmt.Sprintf("%.2f (%.2f to %.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios)),
		q.median(these)+" against "+q.median(those)))
}

// highest adds a row for the highest value in any round of the set-ups, which send the same kind of Pods.
func (r *report) highest(measure string, q quantity, setUps ...[]sample) {
	all := slices.Concat(setUps...)
	r.rows = append(r.rows, tableRow(measure, string(all[0].pods), fmt.Sprint(all[0].clients), "", q.highest(all)))
}

// figure adds a row for something that was not measured under a load.
func (r *report) figure(measure, text string) {
	r.rows = append(r.rows, tableRow(measure, "", "", "", text))
}

// explain adds where the CPU of a write through the apiserver goes.
func (r *report) explain(name string, samples []sample) {
	cells := []string{
		name, string(samples[0].pods), fmt.Sprint(samples[0].clients), rate.median(samples), latency.median(samples),
	}
	for _, kind := range []string{"apiserver", "etcd", "server", "backends", "client"} {
		cell := ""
		if _, runs := samples[0].cpu[kind]; runs {
			cell = cpuOf(kind).median(samples)
		}
		cells = append(cells, cell)
	}
	memory := ""
	if samples[0].peak > 0 {
		memory = peak.highest(samples)
	}
	r.writes = append(r.writes, tableRow(append(cells, memory)...))
}

func tableRow(cells ...string) string {
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func tableHead(cells ...string) string {
	return tableRow(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

func (r *report) String() string {
	text := tableHead("Measure", "Pods", "Clients", "Ratio", "Figures") + strings.Join(r.rows, "")
	if len(r.writes) > 0 {
		text += "\nCPU for one write through kube-apiserver, by kind of process. " +
			"The engine is the gateway, Kyverno or Gatekeeper.\n\n" +
			tableHead("Set-up", "Pods", "Clients", "Writes", "Latency", "apiserver", "etcd", "Engine",
				"Backends or webhooks", "Client", "Engine's peak memory") +
			strings.Join(r.writes, "")
	}
	return text
}

func TestRowsHaveRatiosByRoundAndNameTheirPods(t *testing.T) {
	rounds := func(pods podKind, rates ...float64) (samples []sample) {
		for _, rate := range rates {
			samples = append(samples, sample{pods: pods, clients: 16, rate: rate})
		}
		return samples
	}
	var r report
	r.compare("a", rate, rounds(distinct, 10, 40, 90), rounds(distinct, 10, 5, 45))
	r.compare("b", rate, rounds(repeated, 30), rounds(distinct, 10))
	r.highest("c", rate, rounds(repeated, 30, 50), rounds(repeated, 40))
	want := []string{
		"| a | distinct | 16 | 2.00 (1.00 to 8.00) | 40/s against 10/s |\n",
		"| b | repeated against distinct | 16 | 3.00 (3.00 to 3.00) | 30/s against 10/s |\n",
		"| c | repeated | 16 |  | 50/s |\n",
	}
	if !slices.Equal(r.rows, want) {
		t.Errorf("got %q, want %q", r.rows, want)
	}
}
