package capture

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// maxLine bounds a line that holds a requester's or a backend's text.
const maxLine = 4096

// Describe returns what happened, for a person: a line for the request, and an indented one for each call.
func Describe(c *gatewayv1.Capture) []string {
	origin := "uid " + c.GetUid()
	if c.GetReplica() != "" {
		origin += ", replica " + c.GetReplica()
	}
	lines := []string{
		verdict.Line(fmt.Sprintf("%s %s (%s)", timeOf(c).Format("2006-01-02T15:04:05Z"), title(c), origin), maxLine),
	}
	for _, call := range c.GetCalls() {
		text := call.GetBackend() + ": " + call.GetOutcome()
		if !call.GetEnforced() {
			text += " (not enforced)"
		}
		if call.GetMessage() != "" {
			text += ": " + call.GetMessage()
		}
		lines = append(lines, "  "+verdict.Line(text, maxLine))
	}
	if c.GetDifference() != nil {
		lines = append(lines, "  "+verdict.Line(describeDifference(c.GetDifference()), maxLine))
	}
	return lines
}

func title(c *gatewayv1.Capture) string {
	object := path.Join(c.GetNamespace(), cmp.Or(c.GetName(), "(no name)"))
	return fmt.Sprintf("%s %s %s by %s", c.GetOperation(), c.GetResource(), object, cmp.Or(c.GetUser(), "(no user)"))
}

func describeDifference(d *gatewayv1.Difference) string {
	text := "differs from " + d.GetOriginal()
	switch {
	case d.GetOriginalDenied():
		return text + ", which denied it"
	case len(d.GetPaths()) > 0:
		return text + " at " + strings.Join(d.GetPaths(), ", ")
	}
	return text + ", which allowed it"
}
