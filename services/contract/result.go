package contract

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract/internal/obligation"
)

// maxLine is how many bytes of a request or a reply a report shows.
const maxLine = 1500

// result is how a backend fared with one obligation.
type result struct {
	obligation.Declared
	tried, broken int
	failures      []failure // the first for each distinct problem
}

type failure struct{ problem, sent, got string }

// record counts one try, which failed unless problem is nil. The error of the call, if any, stands in for got.
func (r *result) record(problem error, sent, got string, err error) {
	if errors.Is(err, errNotSent) {
		return
	}
	if r.tried++; problem == nil {
		return
	}
	if r.broken++; err != nil {
		got = statusText(err)
	}
	f := failure{printable(problem.Error()), printable(sent), printable(got)}
	if !slices.ContainsFunc(r.failures, func(other failure) bool { return other.problem == f.problem }) {
		r.failures = append(r.failures, f)
	}
}

// judge is record for a call to Mutate or Validate.
func (r *result) judge(x *exchange, problem error) {
	var sent, got string
	if problem != nil {
		sent = x.sentText()
		got = x.text()
	}
	r.record(problem, sent, got, x.err)
}

func (x *exchange) sentText() string {
	call := "Validate"
	request := x.request()
	if x.role == backendv1.Role_ROLE_MUTATOR {
		call = "Mutate"
	}
	text := fmt.Sprintf("%s, %s: %s", call, summary(x.review.Request), x.name)
	for _, part := range []struct {
		name string
		json []byte
	}{{"object", request.GetObject()}, {"old object", request.GetOldObject()}, {"parent", request.GetParent()}} {
		if len(part.json) > 0 {
			text += fmt.Sprintf("; %s %s", part.name, part.json[:min(len(part.json), maxLine)])
		}
	}
	return text
}

func (a answer) text() string {
	text := "verdict " + messageText(a.verdict)
	if len(a.patch) > 0 {
		text += fmt.Sprintf("; patch %s", a.patch[:min(len(a.patch), maxLine)])
	}
	return text
}

// summary names a request, such as "UPDATE of apps/v1/deployments/scale".
func summary(request *backendv1.Request) string {
	r := request.GetResource()
	resource := strings.Join([]string{r.GetGroup(), r.GetVersion(), r.GetResource(), request.GetSubResource()}, "/")
	return rules.OperationName(request.GetOperation()) + " of " + strings.Trim(resource, "/")
}

func statusText(err error) string {
	s := status.Convert(err)
	return fmt.Sprintf("gRPC status %s: %s", s.Code(), printable(s.Message()))
}

// messageText is protojson without its deliberately unstable spacing.
func messageText(message proto.Message) string {
	if description, ok := message.(*backendv1.DescribeResponse); ok {
		message = &backendv1.DescribeResponse{
			Roles: description.GetRoles(), Rules: description.GetRules(), Include: description.GetInclude(),
			Reads: description.GetReads(), ValidatorRules: description.GetValidatorRules(),
			ReuseMillis: description.GetReuseMillis(),
		}
	}
	var text bytes.Buffer
	data, err := protojson.Marshal(message)
	if err := errors.Join(err, json.Compact(&text, data)); err != nil {
		return err.Error()
	}
	return text.String()
}

// printable returns the start of a text as one line that a terminal and XML take as it is.
func printable(text string) string {
	var line strings.Builder
	for i, r := range text {
		switch {
		case i >= maxLine:
			return line.String() + "..."
		case strconv.IsPrint(r):
			line.WriteRune(r)
		default:
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return line.String()
}
