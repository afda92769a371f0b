package migration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/manifest"
)

// exceptionLifetime is how long the exceptions of a test last once they are imported.
const exceptionLifetime = 24 * time.Hour

// Runner runs test files.
type Runner struct {
	Formats []Format
	// Importers and Import are given to importer.Import.
	Importers []importer.Format
	Import    importer.Options
	// Deployed, if set, has the Backends and exceptions to test, in place of fresh imports of the same names.
	Deployed *source.Desired
	Check    check.Options
	// Activate connects to some Backends, and calls with.
	Activate func(ctx context.Context, desired *source.Desired, with func(*reconcile.Snapshot) error) error
}

// Run runs each test. A test that cannot be read, or whose policies cannot be run, fails and does not stop the others.
func (r *Runner) Run(ctx context.Context, documents []manifest.Document) (*check.Suite, error) {
	suite := check.NewSuite()
	for _, document := range documents {
		format := formatOf(document, r.Formats)
		if format == nil {
			return nil, fmt.Errorf("%s: is not another engine's test, as other files are: run it apart from them",
				document.Source)
		}
		scenarios, err := format.Read(document)
		if err == nil && !slices.ContainsFunc(scenarios, func(s Scenario) bool { return len(s.Cases) > 0 }) {
			err = errors.New("it has no case")
		}
		if err != nil {
			suite.AddResult(document.Source, document, err)
			continue
		}
		for _, scenario := range scenarios {
			r.runScenario(ctx, suite, document, scenario)
		}
	}
	return suite, ctx.Err()
}

func (r *Runner) runScenario(ctx context.Context, suite *check.Suite, document manifest.Document, scenario Scenario) {
	options := r.Import
	options.Mode = apis.Enforce
	options.Expires = time.Now().Add(exceptionLifetime)
	results, importErr := importer.Import(scenario.Policies, options, r.Importers...)
	desired := r.desired(results)
	var runnable []check.ForeignCase
	for _, c := range scenario.Cases {
		if c.Request == nil {
			suite.AddResult(c.Name, document, c.Err)
			continue
		}
		backends, err := c.backends(results)
		if err = cmp.Or(c.Err, importErr, err); err != nil {
			suite.AddResult(c.Name, document, err)
			continue
		}
		runnable = append(runnable, check.ForeignCase{
			Name: c.Name, Document: document, Request: c.Request, Objects: c.Objects, Check: c.checkOf(backends),
		})
	}
	for _, result := range results {
		if result.Lost != nil {
			suite.Note(fmt.Sprintf("%s was left out: %v.", result.Source, result.Lost))
		}
	}
	if len(runnable) == 0 {
		return
	}
	err := r.Activate(ctx, desired, func(s *reconcile.Snapshot) error {
		if err := check.Validate(s, nil).Err(); err != nil {
			return err
		}
		return suite.Run(ctx, s.Deciding(), runnable, r.Check)
	})
	if err != nil {
		for _, c := range runnable {
			suite.AddResult(c.Name, document, err)
		}
	}
}

// desired returns the Backends and exceptions to test. It marks a result as lost if Deployed lacks its Backend.
func (r *Runner) desired(results []*importer.Result) *source.Desired {
	desired := &source.Desired{}
	for _, result := range results {
		if result.Exception != nil && r.Deployed == nil {
			desired.Exceptions = append(desired.Exceptions, source.NewException(result.Exception, nil))
		}
		if result.Backend == nil {
			continue
		}
		if r.Deployed == nil {
			desired.Backends = append(desired.Backends, &source.Backend{AdmissionBackend: result.Backend})
			continue
		}
		i := slices.IndexFunc(r.Deployed.Backends, func(b *source.Backend) bool {
			return b.Name == result.Backend.Name
		})
		if i < 0 {
			result.Lost = fmt.Errorf("--backends has no Backend %s", result.Backend.Name)
			continue
		}
		desired.Backends = append(desired.Backends, r.Deployed.Backends[i])
	}
	if r.Deployed != nil {
		desired.Exceptions = r.Deployed.Exceptions
	}
	return desired
}

// backends returns the names of the Backends that a case is about, or why it cannot be run.
func (c *Case) backends(results []*importer.Result) (names []string, err error) {
	for _, result := range results {
		if c.Sources != nil && !c.Sources(result.Source) {
			continue
		}
		if result.Lost != nil {
			return nil, fmt.Errorf("%s was left out: %w", result.Source, result.Lost)
		}
		if result.Backend != nil {
			names = append(names, result.Backend.Name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("import gives no Backend for its policy")
	}
	return names, nil
}

// checkOf returns the case's Check, for the outcomes of some Backends.
func (c *Case) checkOf(backends []string) func(Decision) error {
	return func(d Decision) error {
		d.Outcomes = slices.DeleteFunc(slices.Clone(d.Outcomes), func(o verdict.Outcome) bool {
			return !slices.Contains(backends, o.Backend)
		})
		for i := range d.Outcomes {
			if o := &d.Outcomes[i]; o.Failure != nil || len(o.FailedRules()) > 0 {
				return fmt.Errorf("%s could not judge all of it", o.Backend)
			}
		}
		return c.Check(d)
	}
}
