package dispatch

// passesAllow reports whether the layers leave a backend's allow unchanged.
// A layer that is not named here runs for every review, whether or not the answer is reused. A binding's quota is one
// of those, because to find an answer takes a view, whose cost the team decides.
func passesAllow(layers Evaluator) bool {
	switch layer := layers.(type) {
	case remote:
		return true
	case selector:
		return passesAllow(layer.next)
	case waiver:
		return passesAllow(layer.next)
	}
	return false
}

// reuseAllow gives a task the allow that is kept for it, and reports whether there was one.
// The task then needs no goroutine.
func (ph *phase) reuseAllow(t task) bool {
	if !t.passesAllow || t.backend.Answers == nil {
		return false
	}
	c := ph.root.ReusedAllow(t.backend)
	if c != nil {
		*t.outcome = c.Outcome()
	}
	return c != nil
}
