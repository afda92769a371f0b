package check_test

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/internal/harness"
)

// heapProbe is a writer that notes the live heap when it is first written to.
type heapProbe struct{ bytes int64 }

func (p *heapProbe) Write(data []byte) (int, error) {
	if p.bytes == 0 {
		p.bytes = liveHeap()
	}
	return len(data), nil
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryDoesNotGrowWithObjectsTimesBackends(t *testing.T) {
	harness.Computes(t)
	const objects = 1000
	heapFor := func(count int, write func(*check.Report, io.Writer) error) int64 {
		var backends []*backend.Backend
		for i := range count {
			fields := fmt.Sprintf("roles: [Validator], objectSelector: {matchLabels: {team: t%d}}", i)
			backends = append(backends, fake.New(fmt.Sprint("b", i), fields, fake.Patching("")))
		}
		var input strings.Builder
		for i := range objects {
			fmt.Fprintf(&input, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d, labels: {team: t%d}}}\n",
				i, i%count)
		}
		before := liveHeap()
		report := run(t, input.String(), backends...)
		var probe heapProbe
		harness.Check(t, write(report, &probe))
		runtime.KeepAlive(report)
		return probe.bytes - before
	}
	for name, write := range map[string]func(*check.Report, io.Writer) error{
		"text": (*check.Report).WriteText, "json": (*check.Report).WriteJSON,
	} {
		if few, many := heapFor(2, write), heapFor(100, write); many > 3*few/2 {
			t.Errorf("%s: %d KiB with 2 Backends, and %d KiB with 100", name, few>>10, many>>10)
		}
	}
}
