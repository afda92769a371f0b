package reuse

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var allow = &backendv1.Verdict{Result: &backendv1.Verdict_Allow{Allow: &backendv1.Allow{}}}

func keyOf(a *Answers, i int) Key {
	return a.Key(backendv1.Role_ROLE_MUTATOR, &backendv1.Request{Uid: fmt.Sprintf("%064d", i)})
}

// ask gives the same answer to a question a number of times.
func ask(key Key, times, patchBytes int) {
	for range times {
		key.Keep(allow, make([]byte, patchBytes), time.Now().Add(time.Hour))
	}
}

func heapBytes() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestTheCacheIsBoundedInBytes(t *testing.T) {
	harness.Computes(t)
	const sightingBytes = 1 << 20
	for patchBytes, questions := range map[int]int{0: 49_000, 30 << 10: 500} {
		before := heapBytes()
		answers := NewCache().Renew([]Owner{{Name: "a"}})["a"]
		for i := range questions {
			ask(keyOf(answers, i), 2, patchBytes)
		}
		if taken := heapBytes() - before; taken > clusterBytes+sightingBytes {
			t.Errorf("answers of %d bytes take %d bytes", patchBytes, taken)
		}
		if keyOf(answers, questions-1).Find() == nil || keyOf(answers, 0).Find() != nil {
			t.Errorf("of the answers of %d bytes, the newest must be kept and the oldest dropped", patchBytes)
		}
	}
}

func TestKeptAnswersHoldNoOldVersionInMemory(t *testing.T) {
	const versions, versionBytes = 200, 100 << 10
	before := heapBytes()
	cache := NewCache()
	for range versions {
		answers := cache.Renew([]Owner{{Name: "team/a", IsBinding: true, Version: new([versionBytes]byte)}})
		ask(keyOf(answers["team/a"], 0), 2, 0)
	}
	if taken := heapBytes() - before; taken > teamBytes {
		t.Errorf("%d answers take %d bytes", versions, taken)
	}
	runtime.KeepAlive(cache)
}

func TestNeitherBindingsNorDistinctQuestionsEvictAnAnswer(t *testing.T) {
	answers := NewCache().Renew([]Owner{{Name: "a"}, {Name: "team/b", IsBinding: true}})
	ask(keyOf(answers["a"], 0), 2, 0)
	for i := 1; i < 300; i++ {
		ask(keyOf(answers["team/b"], i), 2, 30<<10)
		ask(keyOf(answers["a"], i), 1, 30<<10)
		ask(keyOf(answers["a"], -i), 2, maxAnswerBytes)
	}
	if keyOf(answers["a"], 0).Find() == nil {
		t.Error("the answer is gone")
	}
}
