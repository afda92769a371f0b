package sdk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var errPanic = errors.New("the backend panicked; its log has the stack")

// handlerSet is what a backend does with one set of params.
type handlerSet struct {
	handlers    []Handler // with their default operations filled in
	description *backendv1.DescribeResponse
	reads       *reads.Set // those of the description
	log         *slog.Logger
}

func newHandlerSet(handlers []Handler, log *slog.Logger) (*handlerSet, error) {
	d := &backendv1.DescribeResponse{}
	handlers = slices.Clone(handlers)
	for i := range handlers {
		h := &handlers[i]
		h.match.rules = h.match.resolve(h.role)
		if len(h.match.rules) == 0 && !h.match.undeclared {
			return nil, fmt.Errorf("handler %d matches no request", i)
		}
		for _, rule := range h.match.rules {
			if err := rules.Validate(rule); err != nil {
				return nil, fmt.Errorf("handler %d: %w", i, err)
			}
			d.Rules = withRule(d.Rules, rule)
			if h.role == backendv1.Role_ROLE_VALIDATOR {
				d.ValidatorRules = withRule(d.ValidatorRules, rule)
			}
		}
		d.Roles = append(d.Roles, h.role)
		d.Examples = append(d.Examples, h.match.examples...)
		for _, content := range h.match.include {
			d.Include = append(d.Include, backendv1.Include(content))
		}
	}
	if len(d.Rules) == 0 {
		return nil, errors.New("no handler names a resource")
	}
	if len(d.ValidatorRules) == len(d.Rules) { // No rule is for a mutator alone.
		d.ValidatorRules = nil
	}
	slices.Sort(d.Roles)
	slices.Sort(d.Include)
	d.Roles = slices.Compact(d.Roles)
	d.Include = slices.Compact(d.Include)
	var err error
	d.Reads, err = readsOf(handlers)
	if err != nil {
		return nil, err
	}
	own, err := reads.Parse(d.Reads)
	return &handlerSet{handlers: handlers, description: d, reads: own, log: log}, err
}

// withRule appends a rule to a list, unless the list has it.
func withRule(list []*backendv1.Rule, rule *backendv1.Rule) []*backendv1.Rule {
	if slices.ContainsFunc(list, func(other *backendv1.Rule) bool { return proto.Equal(rule, other) }) {
		return list
	}
	return append(list, rule)
}

// review runs the handlers of one role, and returns their verdict and patch.
func (b *handlerSet) review(
	ctx context.Context, role backendv1.Role, in *incoming,
) (*backendv1.Verdict, []byte, error) {
	if b.lacksGrant(in.GetClusterGranted()) {
		return nil, nil, errClusterNotGranted
	}
	if err := b.checkAnonymous(in.Request); err != nil {
		return nil, nil, err
	}
	handlers, err := b.choose(role, in.Request)
	if err != nil {
		return nil, nil, err
	}
	if !b.suffices(in.GetView()) {
		return &backendv1.Verdict{Reads: b.description.Reads}, nil, nil
	}
	request := new(*in.forHandlers) // Other Backends of a shared call have the same one.
	verdict := Allow()
	var total *edit
	var failures []error
	for _, h := range handlers {
		if total != nil {
			next := *request
			next.Object = total.to.Bytes()
			request = &next
		}
		var own Verdict
		var change *edit
		err := guard(b.log, func() (err error) {
			own, change, err = h.handle(ctx, request)
			return err
		})
		if err == nil && !own.allowed && own.denial == nil {
			err = errors.New("a handler returned neither a verdict nor an error")
		}
		if change != nil && !b.keepsToView(in.GetView(), change.from, change.written) {
			return askForWhole(), nil, nil
		}
		// The others still run after a failure: it may be ignored, and their denial may not.
		verdict = verdict.And(own)
		failures = append(failures, err)
		if total == nil {
			total = change
		} else if change != nil {
			total.to = change.to
		}
	}
	failure := errors.Join(failures...)
	if failure != nil && verdict.denial == nil {
		return nil, nil, callError(failure)
	}
	out := verdict.proto(request)
	out.Reusable = in.GetAnonymous() && b.description.ReuseMillis > 0
	if failure != nil {
		out.FindingsComplete = false
		out.FailedRules = failedRules(failure)
	}
	if len(in.GetView()) > 0 {
		out.Reads = b.description.Reads
	}
	if total == nil || verdict.denial != nil {
		return out, nil, nil
	}
	patch := jsondoc.Diff(total.from, total.to)
	if !b.keepsToView(in.GetView(), total.from, patch) {
		return askForWhole(), nil, nil
	}
	return out, patch.Bytes(), nil
}

// callError returns the gRPC status for the errors of handlers.
func callError(failure error) error {
	s := status.FromContextError(failure)
	if failed := failedRules(failure); len(failed) > 0 {
		// It fails only for OK, or for text that is not UTF-8.
		s, _ = s.WithDetails(&backendv1.CallError{FailedRules: failed})
	}
	return s.Err()
}

// choose returns the handlers for a request. There are rightly none if only the
// other role wants it, since one list of rules describes both.
func (b *handlerSet) choose(role backendv1.Role, request *backendv1.Request) ([]*Handler, error) {
	if !slices.Contains(b.description.Roles, role) {
		return nil, status.Errorf(codes.Unimplemented, "the backend is no %s: check spec.roles",
			strings.ToLower(strings.TrimPrefix(role.String(), "ROLE_")))
	}
	declared := rules.MatchAny(b.description.Rules, request)
	var chosen []*Handler
	for i := range b.handlers {
		h := &b.handlers[i]
		if h.role == role && (h.match.undeclared && !declared || rules.MatchAny(h.match.rules, request)) {
			chosen = append(chosen, h)
		}
	}
	if !declared && !slices.ContainsFunc(b.handlers, func(h Handler) bool { return h.match.undeclared }) {
		r := request.GetResource()
		parts := []string{r.GetGroup(), r.GetVersion(), r.GetResource(), request.GetSubResource()}
		resource := strings.Trim(strings.Join(parts, "/"), "/")
		return nil, status.Errorf(codes.FailedPrecondition, "the backend has no handler for %s of %q: check spec.rules",
			rules.OperationName(request.GetOperation()), resource)
	}
	return chosen, nil
}

// guard runs the user's code. A panic's value may hold an object, so only the
// runtime's own are logged, and none is returned.
func guard(log *slog.Logger, run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			cause := fmt.Sprintf("a value of type %T", value)
			if fault, ok := value.(runtime.Error); ok {
				cause = fault.Error()
			}
			log.Error("panic", "cause", cause, "stack", string(debug.Stack()))
			err = errPanic
		}
	}()
	return run()
}
