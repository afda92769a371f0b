package deadline_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/internal/deadline"
)

func TestAContextEndsAtItsEarliestDeadline(t *testing.T) {
	for _, c := range []struct{ parent, lazy, own time.Duration }{{1, 2, 3}, {2, 1, 3}, {3, 2, 1}} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			parent, cancelParent := context.WithTimeout(t.Context(), c.parent)
			defer cancelParent()
			lazy := deadline.NewLazy(parent, start.Add(c.lazy))
			defer lazy.Cancel()
			own, cancel := deadline.WithTimeout(lazy, c.own)
			defer cancel()
			<-own.Done()
			ownTook := time.Since(start)
			<-lazy.Done()
			if ownTook != 1 || time.Since(start) != min(c.parent, c.lazy) {
				t.Errorf("%v: they ended after %v and %v", c, ownTook, time.Since(start))
			}
		})
	}
}

func TestADerivedContextNeedsNoGoroutine(t *testing.T) {
	const derived = 100
	lazy := deadline.NewLazy(t.Context(), time.Now().Add(time.Hour))
	defer lazy.Cancel()
	for range derived {
		_, cancel := context.WithCancel(lazy)
		t.Cleanup(cancel)
	}
	if runtime.NumGoroutine() >= derived {
		t.Errorf("there are %d goroutines", runtime.NumGoroutine())
	}
}
