package logs

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// The lines a second, and at once, of each statement that warns.
const warningRate, warningBurst = 10, 200

// throttle lets lines through at a rate, and knows how many it held back.
type throttle struct {
	limiter *rate.Limiter
	held    atomic.Int64
}

// pass reports whether a line may be written, and then what it must say of those that were not.
func (t *throttle) pass(dropped func()) (notice slog.Attr, ok bool) {
	if !t.limiter.Allow() {
		t.hold(dropped)
		return notice, false
	}
	return t.notice(), true
}

// hold counts a line that is not written.
func (t *throttle) hold(dropped func()) {
	t.held.Add(1)
	dropped()
}

// notice returns what the next line must say of those that were not written.
func (t *throttle) notice() slog.Attr {
	if held := t.held.Swap(0); held > 0 {
		return slog.Int64("suppressed", held)
	}
	return slog.Attr{}
}

// LimitWarnings returns a handler that limits the rate of each statement that
// logs warnings or errors, so that one outage hides no other line.
func LimitWarnings(next slog.Handler, dropped func()) slog.Handler {
	return limited{Handler: next, dropped: dropped, throttles: &sync.Map{}}
}

type limited struct {
	slog.Handler
	dropped   func()
	throttles *sync.Map // by program counter
}

func (l limited) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelWarn {
		t, _ := l.throttles.LoadOrStore(record.PC, &throttle{limiter: rate.NewLimiter(warningRate, warningBurst)})
		notice, ok := t.(*throttle).pass(l.dropped)
		if !ok {
			return nil
		}
		record = record.Clone()
		record.AddAttrs(notice)
	}
	return l.Handler.Handle(ctx, record)
}

func (l limited) WithAttrs(attrs []slog.Attr) slog.Handler {
	l.Handler = l.Handler.WithAttrs(attrs)
	return l
}

func (l limited) WithGroup(name string) slog.Handler {
	l.Handler = l.Handler.WithGroup(name)
	return l
}
