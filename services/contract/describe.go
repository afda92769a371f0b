package contract

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// cutShort is no JSON.
const cutShort = `{"cut short`

// unless returns the problem if the condition does not hold.
func unless(holds bool, problem string) error {
	if holds {
		return nil
	}
	return errors.New(problem)
}

func describeText(params []byte) string {
	return "Describe, with the params " + cmp.Or(string(params), "empty")
}

func (s *session) checkHealth(r *result) {
	out := &healthv1.HealthCheckResponse{}
	err := s.invoke(healthv1.Health_Check_FullMethodName, &healthv1.HealthCheckRequest{}, out)
	r.record(unless(out.GetStatus() == healthv1.HealthCheckResponse_SERVING, "the backend does not report SERVING"),
		"grpc.health.v1.Health/Check", messageText(out), err)
}

func (s *session) checkBadParams(r *result) {
	s.expectRefusal(r, []byte(cutShort))
}

func (s *session) checkUnknownParams(r *result) {
	params, _ := jsondoc.ParseOptional(s.params) // a backend that took other bytes gets an object
	params = cmp.Or(params, jsondoc.NewObject())
	if params.Kind() == jsondoc.Object {
		s.expectRefusal(r, params.With(jsondoc.Pointer{marker}, literal("true")).Bytes())
	}
}

func (s *session) expectRefusal(r *result, params []byte) {
	out, err := s.describe(params)
	refusal := status.Convert(err)
	r.record(unless(refusal.Code() == codes.InvalidArgument && refusal.Message() != "",
		"expected INVALID_ARGUMENT with a message"),
		describeText(params), messageText(out), err)
}

func (s *session) checkDescription(r *result) {
	r.record(reply.CheckDescription(s.description), describeText(s.params), messageText(s.description), nil)
}

func (s *session) checkStable(r *result) {
	for range repeats {
		out, err := s.describe(s.params)
		r.record(unless(proto.Equal(out, s.description),
			"the description differs from the first, "+messageText(s.description)),
			describeText(s.params), messageText(out), err)
	}
}

func (s *session) checkServices(r *result) {
	for _, x := range s.exchanges {
		if status.Code(x.err) == codes.Unimplemented {
			r.judge(x, fmt.Errorf("%s is described, but not served", x.role))
		} else if !x.reshaped {
			r.judge(x, nil)
		}
		for _, role := range roles() {
			if !s.plays(role) && !x.reshaped {
				other := s.try(role, x.probe)
				r.judge(other, cmp.Or(other.lost(), unless(other.verdict.GetDeny() == nil && !other.changed(),
					fmt.Sprintf("it acts in %s, which is not described, so the gateway would never ask", role))))
			}
		}
	}
}

func (s *session) checkValidatorRules(r *result) {
	for _, x := range s.exchanges {
		if x.role == backendv1.Role_ROLE_VALIDATOR && s.validator().LeavesToMutator(x.review.Request) {
			r.judge(x, unless(x.verdict.GetDeny() == nil, "it denies a request that validator_rules leaves out"))
		}
	}
}

// lost returns the fault of a call that hung or found no server.
func (x *exchange) lost() error {
	if isLost(x.err) {
		return x.fault()
	}
	return nil
}
