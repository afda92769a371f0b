package certs

import (
	"fmt"
	"log/slog"
)

// ProblemLog logs a problem once, and only if it lasts: the next step mends
// a cache that is still filling, or a write that lost a race.
type ProblemLog struct {
	text  string
	times int
}

// Report takes the result of one step.
func (t *ProblemLog) Report(log *slog.Logger, message string, err error) {
	if text := fmt.Sprint(err); text != t.text {
		t.text = text
		t.times = 0
	}
	t.times++
	if err != nil && t.times == 4 {
		log.Warn(message, "cause", err)
	}
}
