package contract

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// maxLost is how many calls may hang or find no server before the run stops
// calling. Without it, a hung backend would cost a timeout for each of hundreds.
const maxLost = 3

// errNotSent stands for the reply to a call that came after the run had stopped calling.
var errNotSent = errors.New("not sent")

// session is one run against one backend.
type session struct {
	ctx     context.Context
	conn    grpc.ClientConnInterface
	params  []byte
	timeout time.Duration
	// deadline is the Backend's timeout. A call is given longer, to tell a late reply from none.
	deadline time.Duration
	cases    []*example
	lost     atomic.Int32

	description *backendv1.DescribeResponse
	include     review.Includes
	examples    []*example  // the description's, then the cases
	exchanges   []*exchange // each covered request in each role, which most checks start from
	views       []viewed    // the same as views, if the backend describes reads
	moved       []moved
	bursts      []*burst
	surveyed    time.Time // when the survey ended

	repeatable *result // that of verdict.repeatable, which any check can add to
	searched   bool    // for a reply that varies
}

// exchange is one call to Mutate or Validate, judged as the gateway judges it.
type exchange struct {
	probe
	role    backendv1.Role
	message proto.Message // a MutateRequest or a ValidateRequest
	answer
	result  *jsondoc.Value // the object as a legal reply leaves it
	illegal error
	took    time.Duration
}

type answer struct {
	verdict *backendv1.Verdict
	patch   []byte
	err     error
}

func (a answer) equal(b answer) bool {
	return status.Code(a.err) == status.Code(b.err) && proto.Equal(a.verdict, b.verdict) &&
		bytes.Equal(a.patch, b.patch)
}

// roles is the order in which the gateway plays them.
func roles() []backendv1.Role {
	return []backendv1.Role{backendv1.Role_ROLE_MUTATOR, backendv1.Role_ROLE_VALIDATOR}
}

func (s *session) plays(role backendv1.Role) bool {
	return slices.Contains(s.description.GetRoles(), role)
}

func (s *session) covers(p probe) bool {
	return rules.MatchAny(s.description.GetRules(), p.review.Request)
}

// survey sends the examples and the samples, in every shape that the rules cover.
func (s *session) survey() {
	s.include = review.IncludesOf(s.description.GetInclude()...)
	for i, e := range s.description.GetExamples() {
		s.examples = append(s.examples, newExample(fmt.Sprintf("example %d", i+1), e, simulation()))
	}
	s.examples = append(s.examples, s.cases...)
	var seeds []probe
	for _, e := range s.examples {
		if e.err == nil {
			seeds = append(seeds, e.probe)
		}
	}
	seeds = append(seeds, samples()...)
	probes := slices.Clone(seeds)
	for _, seed := range seeds {
		probes = append(probes, seed.shapes()...)
	}
	for _, p := range probes {
		for _, role := range roles() {
			if s.plays(role) && s.covers(p) {
				s.exchanges = append(s.exchanges, s.try(role, p))
			}
		}
	}
	s.surveyContainers()
	s.surveyViews()
	s.surveyed = time.Now()
}

// legal returns the exchanges of the survey that the gateway would accept.
func (s *session) legal() []*exchange {
	return slices.DeleteFunc(slices.Clone(s.exchanges), func(x *exchange) bool { return x.fault() != nil })
}

// typical returns a legal exchange for each role, with a patch if there is one.
func (s *session) typical() []*exchange {
	var chosen []*exchange
	for _, role := range roles() {
		own := slices.DeleteFunc(s.legal(), func(x *exchange) bool { return x.role != role })
		if len(own) > 0 {
			chosen = append(chosen, own[max(0, slices.IndexFunc(own, (*exchange).changed))])
		}
	}
	return chosen
}

// try sends what the gateway would send for p.
func (s *session) try(role backendv1.Role, p probe) *exchange {
	return s.send(role, p, s.message(role, p.prepare(s.include)))
}

func (s *session) message(role backendv1.Role, request *backendv1.Request) proto.Message {
	if role == backendv1.Role_ROLE_MUTATOR {
		return &backendv1.MutateRequest{Request: request, Params: s.params}
	}
	return &backendv1.ValidateRequest{Request: request, Params: s.params}
}

func (s *session) send(role backendv1.Role, p probe, message proto.Message) *exchange {
	start := time.Now()
	x := &exchange{probe: p, role: role, message: message, answer: s.call(message)}
	x.took = time.Since(start)
	if x.err == nil {
		x.result, x.illegal = reply.Judge(p.review, s.include, p.view, x.verdict, reply.NewPatch(x.patch))
	}
	return x
}

// call may be used by several goroutines at once.
func (s *session) call(message proto.Message) answer {
	if _, ok := message.(*backendv1.MutateRequest); ok {
		out := &backendv1.MutateResponse{}
		err := s.invoke(backendv1.MutatorService_Mutate_FullMethodName, message, out)
		return answer{out.GetVerdict(), out.GetPatch(), err}
	}
	out := &backendv1.ValidateResponse{}
	err := s.invoke(backendv1.ValidatorService_Validate_FullMethodName, message, out)
	return answer{out.GetVerdict(), nil, err}
}

func (s *session) describe(params []byte) (*backendv1.DescribeResponse, error) {
	out := &backendv1.DescribeResponse{}
	in := &backendv1.DescribeRequest{Params: params}
	err := s.invoke(backendv1.BackendService_Describe_FullMethodName, in, out)
	out.Problem = "" // It may come and go, unlike the rest.
	return out, err
}

func (s *session) invoke(method string, in, out proto.Message) error {
	if s.abandoned() {
		return errNotSent
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
	defer cancel()
	err := s.conn.Invoke(ctx, method, in, out)
	if isLost(err) {
		s.lost.Add(1)
	}
	return err
}

func (s *session) abandoned() bool { return s.lost.Load() >= maxLost }

func isLost(err error) bool {
	return status.Code(err) == codes.DeadlineExceeded || status.Code(err) == codes.Unavailable
}

func (x *exchange) request() *backendv1.Request {
	return x.message.(interface{ GetRequest() *backendv1.Request }).GetRequest()
}

// fault returns why the gateway would count the call as failed, or nil.
func (x *exchange) fault() error {
	if x.err != nil {
		return fmt.Errorf("the call failed with %s", status.Code(x.err))
	}
	return x.illegal
}

func (x *exchange) hasPatch() bool {
	return x.verdict.GetAllow() != nil && len(x.patch) > 0
}

func (x *exchange) changed() bool {
	return x.fault() == nil && !jsondoc.Equal(x.review.Object, x.result)
}

func (x *exchange) nothingToPatch() bool {
	return x.role == backendv1.Role_ROLE_MUTATOR && x.review.Object == nil && x.verdict.GetAllow() != nil
}

func (x *exchange) patchedBlind() bool {
	return x.hasPatch() && len(x.request().GetWithheld()) > 0
}
