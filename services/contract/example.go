package contract

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/cases"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// example is a request with its expected outcome, from the description or a case file.
type example struct {
	probe
	want *cases.Case
	err  error // why it cannot be sent
}

func newExample(source string, want *backendv1.Example, simulation *review.Simulation) *example {
	c, err := cases.New(want, simulation)
	if err != nil {
		return &example{probe: probe{name: exampleName(source, want)}, err: err}
	}
	return exampleOf(source, c)
}

func exampleOf(source string, c *cases.Case) *example {
	return &example{
		want: c,
		probe: probe{
			name: exampleName(source, c.Want), review: c.Review, namespace: c.Want.GetNamespaceObject(),
			parent: c.Want.GetParent(),
		},
	}
}

func exampleName(source string, want *backendv1.Example) string {
	if want.GetName() == "" {
		return source
	}
	return fmt.Sprintf("%q (%s)", want.GetName(), source)
}

func readCases(files []string) ([]*example, error) {
	documents, err := manifest.ReadFiles(files, os.Stdin)
	if err != nil {
		return nil, err
	}
	all, err := cases.Parse(documents, simulation())
	var examples []*example
	for _, c := range all {
		examples = append(examples, exampleOf(c.Document.Source, c))
	}
	return examples, err
}

func (s *session) checkExamples(r *result) {
	for _, e := range s.examples {
		switch {
		case e.err != nil:
			r.record(fmt.Errorf("%s: %w", e.name, e.err), "Describe", "that example", nil)
		case !s.covers(e.probe) && s.followedParents(e.probe) == nil:
			r.record(fmt.Errorf("%s: no rule covers %s", e.name, summary(e.review.Request)),
				"Describe", messageText(&backendv1.DescribeResponse{Rules: s.description.GetRules()}), nil)
		default:
			x := s.play(e.probe, e.want.Mutated)
			if err := cmp.Or(x.fault(), e.compare(x)); err != nil {
				s.blame(r, x, x, fmt.Errorf("%s: %w", e.name, err))
			} else {
				r.judge(x, nil)
			}
		}
	}
}

// play takes p through the backend's roles as the gateway does, and returns the last exchange.
// An object that is mutated already goes straight to the validator, if there is one.
func (s *session) play(p probe, mutated bool) *exchange {
	validates := s.plays(backendv1.Role_ROLE_VALIDATOR)
	if s.plays(backendv1.Role_ROLE_MUTATOR) && s.covers(p) && (!mutated || !validates) {
		x := s.try(backendv1.Role_ROLE_MUTATOR, p)
		if !validates || !x.allowed() {
			return x
		}
		p.review = p.review.WithObject(x.result)
	}
	x := s.tryValidator(p)
	x.result = p.review.Object // The validator may have been shown a parent in its place.
	return x
}

func (e *example) compare(last *exchange) error {
	err := e.want.Compare(last.verdict, last.result)
	if errors.Is(err, cases.ErrResult) {
		return fmt.Errorf("%w by %s", err, jsondoc.Diff(e.want.Result, last.result).Bytes())
	}
	return err
}

func (s *session) checkCoverage(r *result) {
	if len(s.exchanges) == 0 {
		return
	}
	for _, rule := range s.description.GetRules() {
		for _, resource := range rule.GetResources() {
			one := proto.CloneOf(rule)
			one.Resources = []string{resource}
			var err error
			if !slices.ContainsFunc(s.exchanges, func(x *exchange) bool { return rules.Match(one, x.review.Request) }) {
				err = fmt.Errorf("no request for %q was tried", resource)
			}
			r.record(err, "Describe", messageText(rule), nil)
		}
	}
}
