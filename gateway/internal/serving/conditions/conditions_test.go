package conditions_test

import (
	"fmt"
	"strings"
	"testing"

	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestConditions(t *testing.T) {
	const (
		deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3}}"
		secret     = "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {key: aHVudGVy}}"
		withheld   = "its matchConditions could not be evaluated"
	)
	deletion := string(harness.Captured(t, "pod-delete"))
	for name, c := range map[string]struct {
		input       string
		expressions []string
		unquoted    bool
		want        string // the skip, the error or the notes
	}{
		"whole numbers": {
			input: deployment, expressions: []string{"object.spec.replicas % 2 == 1", "oldObject == null"},
		},
		"the request": {
			input: deployment, expressions: []string{
				"request.resource.resource == 'deployments' && request.namespace == 'shop' && request.dryRun",
			},
		},
		"the user": {
			input: deployment, expressions: []string{
				"request.userInfo.username == 'ci' && 'robots' in request.userInfo.groups",
			},
		},
		"a deletion": {
			input: deletion, expressions: []string{
				"object == null && oldObject.kind == 'Pod' && request.operation == 'DELETE'",
			},
		},
		"one is false": {
			input: deployment, expressions: []string{"true", "object.spec.replicas > 3"},
			want: "the matchCondition c1 is false",
		},
		"false beats fail": {
			input: deployment, expressions: []string{"object.absent == 1", "false"},
			want: "the matchCondition c1 is false",
		},
		"an error": {
			input: deployment, expressions: []string{"object.absent == 1"}, want: "no such key: absent",
		},
		"not quoted": {
			input: deployment, expressions: []string{"object.absent == 1"}, unquoted: true, want: withheld,
		},
		"of a Secret": {
			input: secret, expressions: []string{"object.data[object.data.key] == ''"}, want: withheld,
		},
		"the authorizer": {
			input: deployment, expressions: []string{"authorizer.group('').resource('pods').check('get').allowed()"},
			want: "c0 of a was taken to hold",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var list []string
			for i, expression := range c.expressions {
				list = append(list, fmt.Sprintf("{name: c%d, expression: %q}", i, expression))
			}
			// It fails open, where the library alone would hide an error.
			b, notes, err := conditions.Attach(fake.New("a",
				"mode: Warn, matchConditions: ["+strings.Join(list, ",")+"]", fake.Denying("no")), !c.unquoted)
			harness.Check(t, err)
			documents, err := manifest.Read("in", strings.NewReader(c.input))
			harness.Check(t, err)
			simulation := review.Simulation{
				Namespace: "shop", User: &backendv1.UserInfo{Username: "ci", Groups: []string{"robots"}},
			}
			r, err := simulation.Review(documents[0].Object)
			harness.Check(t, err)

			skip, err := b.Matcher.Selects(r, 0, nil)
			got := string(skip)
			if err != nil {
				got = err.Error()
			} else if got == "" {
				got = strings.Join(notes, "")
			}
			if c.want == "" && got != "" || !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
