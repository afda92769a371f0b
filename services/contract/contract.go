// Package contract tests a running backend, in any language, against the
// obligations that the protos state. Every request that it sends is a dry run.
package contract

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"time"

	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/services/contract/internal/obligation"
)

// Options says how to reach a backend, and what to try beyond its own examples.
type Options struct {
	// Exactly one of Plaintext and TLS must be set.
	Plaintext bool
	TLS       *tls.Config
	// Params is the JSON of a Backend's spec.params.
	Params []byte
	// CaseFiles are YAML files of requests, each with its expected outcome.
	CaseFiles []string
	// Timeout bounds each call. The default is 10 s, or BackendTimeout if that is longer.
	Timeout time.Duration
	// Strict makes a broken SHOULD a failure.
	Strict bool
	// BackendTimeout is the Backend's spec.timeout, within which calls that overlap
	// should be answered. The default is Timeout if that is set, and else 2 s.
	BackendTimeout time.Duration
}

// Run tests the backend at address, a host and a port. An error means that it
// could not be tested; what it does wrong is in the report.
func Run(ctx context.Context, address string, options Options) (*Report, error) {
	return test(ctx, address, options, obligation.All())
}

func test(ctx context.Context, address string, options Options, obligations []obligation.Declared) (*Report, error) {
	cases, err := readCases(options.CaseFiles)
	if err != nil {
		return nil, err
	}
	conn, err := dial(address, options)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()

	s := &session{
		ctx: ctx, conn: conn, params: options.Params, cases: cases, repeatable: &result{},
		timeout:  cmp.Or(options.Timeout, max(10*time.Second, options.BackendTimeout)),
		deadline: cmp.Or(options.BackendTimeout, options.Timeout, defaultBackendTimeout),
	}
	s.description, err = s.describe(s.params)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), diagnose(ctx, address, options, err))
	}
	// The gateway never calls a backend whose description is invalid.
	if reply.CheckDescription(s.description) == nil {
		if s.survey(); len(s.exchanges) == 0 {
			return nil, errors.New("no known request is covered by the backend's rules: " +
				"add an example to its description, or a case of your own")
		}
	}

	report := &Report{address: address, strict: options.Strict}
	for _, o := range obligations {
		r := &result{Declared: o}
		if o.GetId() == "verdict.repeatable" {
			s.repeatable = r
		}
		report.results = append(report.results, r)
	}
	checks := checks()
	for _, r := range report.results {
		checks[r.GetId()](s, r)
	}
	report.abandoned = s.abandoned()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return report, nil
}

// T is the part of testing.TB that Test needs.
type T interface {
	Helper()
	Context() context.Context
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Test is [Run] for a Go test, which it fails with the report unless the backend passes:
//
//	listener, err := net.Listen("tcp", "127.0.0.1:0")
//	if err != nil {
//		t.Fatal(err)
//	}
//	go sdk.New(handlers...).Serve(t.Context(), listener)
//	contract.Test(t, listener.Addr().String(), contract.Options{Plaintext: true, CaseFiles: []string{"cases.yaml"}})
func Test(t T, address string, options Options) {
	t.Helper()
	report, err := Run(t.Context(), address, options)
	if err != nil {
		t.Fatalf("%v", err)
		return
	}
	var text strings.Builder
	_ = report.WriteText(&text) // a Builder cannot fail
	if report.Passed() {
		t.Logf("\n%s", &text)
	} else {
		t.Fatalf("\n%s", &text)
	}
}

// checks returns the check of each obligation, by its id.
func checks() map[string]func(*session, *result) {
	return map[string]func(*session, *result){
		"health.serving":         (*session).checkHealth,
		"params.refused":         (*session).checkBadParams,
		"params.unknown":         (*session).checkUnknownParams,
		"describe.valid":         (*session).checkDescription,
		"describe.stable":        (*session).checkStable,
		"describe.services":      (*session).checkServices,
		"describe.validator":     (*session).checkValidatorRules,
		"example.outcome":        (*session).checkExamples,
		"example.coverage":       (*session).checkCoverage,
		"patch.applies":          judged(reply.ErrBadPatch, (*exchange).hasPatch),
		"patch.types":            (*session).checkTypes,
		"patch.identity":         judged(reply.ErrIdentity, (*exchange).changed),
		"patch.no-object":        judged(reply.ErrNoObject, (*exchange).nothingToPatch),
		"patch.withheld":         judged(reply.ErrWithheld, (*exchange).patchedBlind),
		"patch.idempotent":       (*session).checkIdempotent,
		"patch.reads":            (*session).checkPatchOfView,
		"reads.complete":         (*session).checkReadsComplete,
		"reads.stated":           (*session).checkReadsStated,
		"reads.enough":           (*session).checkReadsEnough,
		"stream.replies":         (*session).checkStreamReplies,
		"stream.ends":            (*session).checkStreamEnds,
		"shared.answers":         (*session).checkSharedAnswers,
		"shared.isolated":        (*session).checkSharedIsolation,
		"shared.index":           (*session).checkSharedIndex,
		"shared.size":            (*session).checkSharedSize,
		"reuse.same":             (*session).checkReusedAnswers,
		"reuse.confirmed":        (*session).checkReuseConfirmed,
		"request.shapes":         answered(true),
		"request.unknown-fields": (*session).checkUnknownFields,
		"request.missing-fields": (*session).checkMissingFields,
		"request.enums":          (*session).checkEnums,
		"request.large":          (*session).checkLarge,
		"object.containers":      (*session).checkContainers,
		"object.unknown-fields":  (*session).checkUnknownMembers,
		"object.integers":        (*session).checkIntegers,
		"verdict.set":            answered(false),
		"verdict.repeatable":     (*session).checkRepeatable,
		"verdict.secrets":        (*session).checkSecrets,
		"verdict.concurrent":     (*session).checkConcurrent,
		"verdict.deadline":       (*session).checkDeadline,
		"verdict.warnings":       (*session).checkWarnings,
		"deny.message":           denials(denialMessage),
		"deny.code":              denials(denialCode),
		"deny.causes":            (*session).checkCauses,
	}
}
