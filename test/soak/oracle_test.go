//go:build linux

package soak

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/admitgate/admitgate/internal/harness"
)

// binding is a Backend. A validator refuses the Pods whose names start with its own.
type binding struct {
	name          string
	mutator, open bool
	env, label    string // what a mutator adds, of which it has one
	reads         string // what it declares, if anything
	streaming     bool
	warnsOnly     bool
}

// generation numbers the versions of the Backend file.
type generation struct {
	number int
	relink bool // the params change too
}

// bindings returns the Backends in order. Neighbouring generations differ in
// the order of the mutators, and in whether gate can refuse.
func (g generation) bindings() []binding {
	version := 0
	if g.relink {
		version = g.number
	}
	odd := g.number%2 == 1
	all := []binding{
		{
			name: "stamp-closed", mutator: true, env: fmt.Sprint("CLOSED_", version), reads: "/spec/containers/*/env",
			streaming: true,
		},
		{name: "stamp-open", mutator: true, open: true, env: fmt.Sprint("OPEN_", version)},
		{name: "label-closed", mutator: true, label: "closed", reads: "/metadata/labels/closed"},
		{name: "label-open", mutator: true, open: true, label: "open", reads: "/metadata/labels/open", streaming: true},
		{name: "check-open", open: true, reads: "/metadata/name", streaming: true},
		// These two have one connection, so they travel in shared calls.
		{name: "check-closed", reads: "/metadata/name"},
		{name: "gate", warnsOnly: odd},
	}
	if odd {
		all[0], all[1] = all[1], all[0]
	}
	return all
}

// exchange is a review, and what became of it.
type exchange struct {
	pod      string // its name, and the review's uid
	mutating bool
	// inForce are the generations that may have decided it.
	inForce  []generation
	response *admissionv1.AdmissionResponse
	err      error
}

// outcome is the kind of a right reply.
type outcome string

const (
	allowed      outcome = "allowed"
	patched      outcome = "patched"
	denied       outcome = "denied"
	failedOpen   outcome = "failed open"
	failedClosed outcome = "failed closed"
)

var (
	errMissingReply = errors.New("missing reply")
	errWrongAllow   = errors.New("wrong allow")
	errWrongPatch   = errors.New("wrong patch")
	errWrongRefusal = errors.New("wrong refusal")
)

// oracle makes reviews and judges replies. It shares no code with the gateway,
// and applies patches with the apiserver's library.
type oracle struct {
	review, object []byte
	uid            string
}

func newOracle(t harness.T) *oracle {
	var decoded admissionv1.AdmissionReview
	review := harness.Captured(t, "pod-create")
	harness.Check(t, json.Unmarshal(review, &decoded))
	return &oracle{review: review, object: decoded.Request.Object.Raw, uid: string(decoded.Request.UID)}
}

func rename(text []byte, pod string) []byte {
	return bytes.ReplaceAll(text, []byte(`"name":"web","namespace"`), []byte(`"name":"`+pod+`","namespace"`))
}

func (o *oracle) reviewOf(pod string) []byte {
	return bytes.Replace(rename(o.review, pod), []byte(o.uid), []byte(pod), 1)
}

// judge accepts a reply that one generation, as a whole, would give.
func (o *oracle) judge(e exchange) (result outcome, err error) {
	if e.err != nil {
		return "", fmt.Errorf("%w: %w", errMissingReply, e.err)
	}
	if string(e.response.UID) != e.pod {
		return "", fmt.Errorf("%w: this one is for %s", errMissingReply, e.response.UID)
	}
	for _, g := range e.inForce {
		var called []binding
		for _, b := range g.bindings() {
			if b.mutator == e.mutating && !b.warnsOnly {
				called = append(called, b)
			}
		}
		if e.response.Allowed {
			result, err = o.judgeAllow(e, called)
		} else {
			result, err = judgeRefusal(e, called)
		}
		if err == nil {
			break
		}
	}
	return result, err
}

// judgeAllow wants each backend's own word for this Pod, or the admission that it failed open.
func (o *oracle) judgeAllow(e exchange, called []binding) (outcome, error) {
	result, failures, notes := allowed, "failed-open-validators", e.response.AuditAnnotations
	if e.mutating {
		result, failures = patched, "failed-open-mutators"
	}
	var added, labels string
	for _, b := range called {
		switch {
		case b.open && strings.Contains(notes[failures], b.name):
			result = failedOpen
		case strings.HasPrefix(e.pod, b.name):
			return "", fmt.Errorf("%w: %s refuses it", errWrongAllow, b.name)
		case notes[b.name+".pod"] != e.pod:
			return "", fmt.Errorf("%w: %s has not allowed it", errWrongAllow, b.name)
		case b.label != "":
			labels += fmt.Sprintf(`%q:%q,`, b.label, e.pod)
		case b.mutator:
			added += fmt.Sprintf(`,{"name":%q,"value":%q}`, b.env, e.pod)
		}
	}
	if !e.mutating {
		return result, wantNoPatch(e)
	}
	const lastVariable = `"fieldPath":"status.hostIP"}}}`
	object := rename(o.object, e.pod)
	patch, err := jsonpatch.DecodePatch(e.response.Patch)
	if err != nil || e.response.PatchType == nil {
		return "", fmt.Errorf("%w: it is missing, or no JSON Patch", errWrongPatch)
	}
	want := bytes.Replace(object, []byte(lastVariable), []byte(lastVariable+added), 1)
	want = bytes.Replace(want, []byte(`"labels":{`), []byte(`"labels":{`+labels), 1)
	if got, err := patch.Apply(object); err != nil || !sameJSON(got, want) {
		return "", fmt.Errorf("%w: got %s, want only these added: %s%s", errWrongPatch, e.response.Patch, labels,
			added[1:])
	}
	return result, nil
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func judgeRefusal(e exchange, called []binding) (outcome, error) {
	if status := e.response.Result; status != nil {
		for _, b := range called {
			switch {
			case status.Code == http.StatusForbidden && strings.HasPrefix(e.pod, b.name) &&
				strings.Contains(status.Message, b.name+": refuses "+e.pod+"."):
				return denied, wantNoPatch(e)
			case status.Code == http.StatusServiceUnavailable && !b.open && strings.Contains(status.Message, b.name):
				return failedClosed, wantNoPatch(e)
			}
		}
	}
	return "", fmt.Errorf("%w: no backend has denied it or failed closed", errWrongRefusal)
}

func wantNoPatch(e exchange) error {
	if e.response.Patch != nil || e.response.PatchType != nil {
		return fmt.Errorf("%w: there must be none", errWrongPatch)
	}
	return nil
}
