package gateway

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// DefaultAPIAddress is on loopback, since the API has no authentication.
const DefaultAPIAddress = "127.0.0.1:9091"

// StatusOptions are the flags of admitgate status.
type StatusOptions struct {
	Address string
	Output  string
}

// Status prints the backends of a running gateway.
func Status(ctx context.Context, options StatusOptions, stdout io.Writer) error {
	if options.Output != "text" && options.Output != "json" {
		return fmt.Errorf("--output must be text or json, not %q", options.Output)
	}
	address := strings.TrimSuffix(strings.TrimPrefix(options.Address, "http://"), "/")
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	list, err := gatewayv1.NewGatewayServiceClient(conn).ListBackends(ctx, &gatewayv1.ListBackendsRequest{})
	if err != nil {
		return fmt.Errorf("no answer from a gateway's API at %s (for one in a Pod, use kubectl port-forward): %s", address, status.Convert(err).Message())
	}
	if options.Output == "json" {
		return check.EncodeJSON(stdout, list, jsontext.WithIndent("  "))
	}
	return writeStatus(stdout, list)
}

func writeStatus(w io.Writer, list *gatewayv1.ListBackendsResponse) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = cmp.Or(verdict.Line(cell, 512), "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush reports an error.
	}
	row("NAME", "READY", "MODE", "ON FAILURE", "ROLES", "RULES", "LAST ERROR")
	for _, b := range list.GetBackends() {
		problem := b.GetProblem()
		if last := b.GetLastError(); problem == "" && last != nil {
			problem = fmt.Sprintf("%s %s: %s", last.GetTime(), last.GetCause(), last.GetReason())
		}
		rules := ruleLines(b.GetRules())
		row(b.GetName(), fmt.Sprint(b.GetReady()), b.GetMode(), b.GetFailurePolicy(), strings.Join(b.GetRoles(), ","), rules[0], problem)
		for _, rule := range rules[1:] {
			_, _ = fmt.Fprintf(table, "\t\t\t\t\t%s\t\n", verdict.Line(rule, 512))
		}
	}
	if list.GetPending() != "" {
		row("The latest Backends are not in force: " + list.GetPending())
	}
	return table.Flush()
}

// ruleLines returns at least one line, such as "CREATE,UPDATE apps/v1 deployments".
func ruleLines(rules []*gatewayv1.Rule) (lines []string) {
	for _, rule := range rules {
		groups := slices.Clone(rule.GetApiGroups())
		if i := slices.Index(groups, ""); i >= 0 {
			groups[i] = `""`
		}
		lines = append(lines, fmt.Sprintf("%s %s/%s %s", strings.Join(rule.GetOperations(), ","),
			strings.Join(groups, ","), strings.Join(rule.GetApiVersions(), ","), strings.Join(rule.GetResources(), ",")))
	}
	if lines == nil {
		return []string{"unknown"}
	}
	return lines
}
