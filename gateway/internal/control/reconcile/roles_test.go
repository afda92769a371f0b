package reconcile

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func only(role backendv1.Role, resource string) *backendv1.DescribeResponse {
	d := wanting(resource)
	d.Roles = []backendv1.Role{role}
	return d
}

const (
	mutator   = backendv1.Role_ROLE_MUTATOR
	validator = backendv1.Role_ROLE_VALIDATOR
)

func TestASettingForARoleThatTheBackendLacksIsRefused(t *testing.T) {
	for _, c := range []struct {
		fields string
		role   backendv1.Role
		cause  string
	}{
		{"podTemplates: Enforce", mutator, "spec.podTemplates is only for a validator, and its server describes"},
		{"podTemplates: Warn", mutator, "spec.podTemplates is only for a validator"},
		{"podTemplates: Enforce, roles: [Mutator]", mutator, "only for a validator, and spec.roles lacks"},
		{"existingViolations: Allow", mutator, "spec.existingViolations is only for a validator"},
		{"mutation: {reinvoke: true}", validator, "spec.mutation is only for a mutator"},
		{"mutation: {takeBack: true}", validator, "spec.mutation is only for a mutator"},
		{"mutation: {paths: [/spec]}", validator, "spec.mutation is only for a mutator"},
		{"mutation: {onConflict: Deny}", validator, "spec.mutation is only for a mutator"},
		{"podTemplates: Ignore, existingViolations: Deny, mutation: {takeBack: true}", mutator, ""},
		{"podTemplates: Enforce, existingViolations: Allow, mutation: {onConflict: Warn}", validator, ""},
	} {
		t.Run(c.fields, func(t *testing.T) {
			a := stored("a", 1, c.fields)
			r := newReplica(t, false).desire(a).answer(a, only(c.role, "pods"))
			if c.cause == "" {
				r.expect("a(pods)")
				return
			}
			r.expect("a(held)")
			if held := fmt.Sprint(r.snapshot.Held()); !strings.Contains(held, c.cause) || r.snapshot.Current() {
				t.Errorf("got %s, current: %t", held, r.snapshot.Current())
			}
		})
	}
}

func TestAnEditWithASettingForAnotherRoleKeepsTheLastGoodVersion(t *testing.T) {
	for _, files := range []bool{false, true} {
		good, bad := stored("a", 1, "params: 1"), stored("a", 2, "params: 2, podTemplates: Enforce, mode: Warn")
		r := newReplica(t, files).desire(good).answer(good, only(mutator, "pods"))
		r.expect("a1(pods)")
		r.desire(bad).answer(bad, only(mutator, "pods")).expect("a1(pods,Warn,held)")
		r.answer(bad, wanting("pods")).expect("a2(pods,Warn)")
	}
}

// An earlier release has put such a Backend in force.
func TestARecordedBackendWithASettingForAnotherRoleGoesOnMutating(t *testing.T) {
	for _, fields := range []string{"podTemplates: Enforce", "podTemplates: Enforce, roles: [Mutator]"} {
		a := stored("a", 1, fields)
		r := newReplica(t, false).registers().desire(withStatus(a, a, only(mutator, "pods")))
		r.answer(a, only(mutator, "pods")).expect("a(pods,held)")
		if s := r.snapshot.State("a"); !s.IsRecorded() || s.Serving.Caller == nil {
			t.Errorf("got %+v", s)
		}
		r.answer(a, only(mutator, "services")).try(nil).expect("a(services,held)")
		r.desire(withStatus(stored("a", 2, ""), a, only(mutator, "pods"))).expect("a(services)")
	}
}

func TestFilesWithASettingForAnotherRoleStartAndReload(t *testing.T) {
	for _, fields := range []string{"podTemplates: Enforce", "podTemplates: Enforce, failurePolicy: Ignore"} {
		a, b := inFile("a", fields), inFile("b", "params: 1")
		r := newReplica(t, true).registers().desire(a).answer(a, only(mutator, "pods")).try(nil)
		r.expect("a(pods,held)")
		r.desire(a, b).answer(b, wanting("pods")).try(nil).expect("a(pods,held) b1(pods)")
		if r.snapshot.Current() {
			t.Error("the files count as right")
		}
	}
}

// A replica of the last release knows no validatorRules. It drops them from a status, and from its fingerprint.
func TestValidatorRulesChangeNeitherTheFingerprintNorWhatIsRecorded(t *testing.T) {
	without := wanting("pods")
	without.Rules = append(without.Rules, wanting("pods/ephemeralcontainers").Rules...)
	with := proto.CloneOf(without)
	with.ValidatorRules = wanting("pods").Rules

	a := stored("a", 1, "")
	stateWith := func(description *backendv1.DescribeResponse) *BackendState {
		r := newReplica(t, false).desire(withStatus(a, a, without)).answer(a, description)
		r.expect("a(pods)")
		return r.snapshot.State("a")
	}
	old, s := stateWith(without), stateWith(with)
	if s.Fingerprint != old.Fingerprint || !s.IsRecorded() {
		t.Errorf("got the fingerprint %s, want %s; recorded: %t", s.Fingerprint, old.Fingerprint, s.IsRecorded())
	}
	if followed := fmt.Sprint(s.Serving.FollowedNames()); followed != "[pods/ephemeralcontainers]" {
		t.Errorf("it follows %s", followed)
	}
}
