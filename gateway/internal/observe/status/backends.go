package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// backends writes a row for each backend, and further lines in the column of its rules.
func (t table) backends(backends []*gatewayv1.Backend) {
	t.row("NAME", "READY", "MODE", "ON FAILURE", "ROLES", "RULES", "LAST ERROR")
	for _, b := range backends {
		problem := b.GetProblem()
		if last := b.GetLastError(); problem == "" && last != nil {
			problem = fmt.Sprintf("%s %s: %s", last.GetTime(), last.GetCause(), last.GetReason())
			if len(last.GetRules()) > 0 {
				problem += " (failed rules: " + strings.Join(last.GetRules(), ", ") + ")"
			}
		}
		rules := ruleLines(b.GetRules())
		t.row(b.GetName(), fmt.Sprint(b.GetReady()), b.GetMode(), onFailure(b),
			strings.Join(b.GetRoles(), ","), rules[0], problem)
		for _, more := range slices.Concat(rules[1:], viewLines(b), purposeLines(b)) {
			_, _ = fmt.Fprintf(t.out, "\t\t\t\t\t%s\t\n", verdict.Line(more, maxCell))
		}
	}
}

// onFailure returns the failure policy in force, and the one in Enforce mode if that differs.
func onFailure(b *gatewayv1.Backend) string {
	if enforced := b.GetFailurePolicyInEnforce(); enforced != "" && enforced != b.GetFailurePolicy() {
		return fmt.Sprintf("%s (%s in Enforce)", b.GetFailurePolicy(), enforced)
	}
	return b.GetFailurePolicy()
}

// viewLines says what a backend sees, unless that is the whole object, and whom it runs with.
func viewLines(b *gatewayv1.Backend) (lines []string) {
	for _, pointer := range b.GetReads() {
		line := "sees " + pointer
		if b.GetReadsPinned() {
			line += " (pinned)"
		}
		lines = append(lines, line)
	}
	if len(b.GetRunsWith()) > 0 {
		lines = append(lines, "runs with "+strings.Join(b.GetRunsWith(), ","))
	}
	return lines
}

// purposeLines says so if a Backend decides nothing itself.
func purposeLines(b *gatewayv1.Backend) []string {
	switch {
	case b.GetOffered() && b.GetBindings() == 1:
		return []string{"offer, with 1 binding"}
	case b.GetOffered():
		return []string{fmt.Sprintf("offer, with %d bindings", b.GetBindings())}
	case b.GetShadowOf() == "":
		return nil
	}
	a := b.GetAgreement()
	line := fmt.Sprintf("shadow of %s: agreed on %d of %d", b.GetShadowOf(), a.GetAgreed(),
		a.GetAgreed()+a.GetDiffered())
	if a.GetFailed()+a.GetDropped() > 0 {
		line += fmt.Sprintf("; %d more failed, and %d were dropped", a.GetFailed(), a.GetDropped())
	}
	return []string{line}
}

// ruleLines returns at least one line, such as "CREATE,UPDATE apps/v1 deployments".
func ruleLines(rules []*gatewayv1.Rule) (lines []string) {
	for _, rule := range rules {
		groups := slices.Clone(rule.GetApiGroups())
		if i := slices.Index(groups, ""); i >= 0 {
			groups[i] = `""`
		}
		lines = append(lines, fmt.Sprintf("%s %s/%s %s", strings.Join(rule.GetOperations(), ","),
			strings.Join(groups, ","), strings.Join(rule.GetApiVersions(), ","), strings.Join(rule.GetResources(),
				",")))
	}
	if lines == nil {
		return []string{"unknown"}
	}
	return lines
}
