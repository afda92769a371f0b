package why

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/gateway/internal/observe/events"
)

// WriteJSON prints the answer with all its fields.
func (a *Answer) WriteJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(a)
}

// WriteText prints a table, the backends' help, and the exceptions for the latest write that was denied.
func (a *Answer) WriteText(out io.Writer) error {
	if len(a.Items) == 0 {
		return nil
	}
	var text bytes.Buffer
	a.writeTable(&text)
	a.writeHelp(&text)
	if err := a.writeExceptions(&text); err != nil {
		return err
	}
	_, err := text.WriteTo(out)
	return err
}

// WriteYAML prints only the exceptions of WriteText, for kubectl.
func (a *Answer) WriteYAML(out io.Writer) error {
	var text bytes.Buffer
	if err := a.writeExceptions(&text); err != nil {
		return err
	}
	_, err := out.Write(bytes.TrimPrefix(text.Bytes(), []byte("\n")))
	return err
}

// Notes returns lines that say what the answer may lack.
func (a *Answer) Notes() string {
	var notes string
	switch {
	case len(a.Items) == 0:
		notes = a.whyEmpty()
	case a.query.FailedOpen:
		notes = "Events are limited in rate, and tenants can delete them. The decision log has the full list.\n"
	}
	if a.lacksRight {
		notes += "If you cannot change the object, ask someone who may create exceptions to run this command.\n"
	}
	for _, item := range a.latestDenials() {
		if item.ExistingException != "" {
			notes += fmt.Sprintf("The exception %s exists already. If the write is still denied, read its status.\n",
				item.ExistingException)
		}
	}
	if a.misplacedIn != "" {
		notes += fmt.Sprintf("Ignored Events in namespace %s that are about other places. "+
			"If the gateway runs there, pass --gateway-namespace.\n", a.misplacedIn)
	}
	return notes
}

func (a *Answer) whyEmpty() string {
	what := "refusals or writes that failed open"
	advice := "To see a refusal again, repeat the refused command with --dry-run=server."
	if a.query.FailedOpen {
		what = "writes that failed open"
		advice = "The gateway's decision log and the apiserver's audit log can reach further back."
	}
	where := "in namespace " + a.query.Namespace
	switch {
	case a.clusterScoped:
		where = "in the gateway's namespace " + a.query.GatewayNamespace
	case a.query.Namespace == "":
		where = "in any namespace"
	}
	if a.query.Object != "" {
		where = "for " + a.query.Object + " " + where
	}
	return fmt.Sprintf(`No %s found %s.
Events last an hour by default. A dry run leaves none, and nor does a refusal by RBAC, a quota or another webhook.
The gateway writes none if it cannot be reached, or if the chart's gateway.events is off.
%s
`, what, where, advice)
}

func (a *Answer) writeTable(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(cells ...string) {
		if a.query.Namespace != "" || a.clusterScoped {
			cells = cells[1:]
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("NAMESPACE", "LAST SEEN", "RESULT", "WRITE", "USER", "BACKEND", "RULES", "MESSAGE")
	for _, item := range a.Items {
		seen := duration.HumanDuration(max(0, a.now.Sub(item.Last)))
		if item.Count > 1 {
			seen += fmt.Sprintf(" (x%d over %s)", item.Count, duration.HumanDuration(max(0, a.now.Sub(item.First))))
		}
		row(orNone(item.Namespace), seen, item.resultText(), item.Operation+" "+item.Object(), orNone(item.User),
			item.Backend, orNone(strings.Join(item.Rules, ",")), item.Message)
	}
	_ = table.Flush() // It writes to memory.
}

// resultText returns the result, and says if some of the writes that failed open may not have got in.
func (i *Item) resultText() string {
	switch i.MayHaveBeenRefused {
	case 0:
		return string(i.Result)
	case i.Count:
		return fmt.Sprintf("%s (may have been refused)", i.Result)
	}
	return fmt.Sprintf("%s (%d may have been refused)", i.Result, i.MayHaveBeenRefused)
}

func orNone(text string) string {
	return cmp.Or(text, "<none>")
}

func (a *Answer) writeHelp(out io.Writer) {
	var lines []string
	for _, item := range a.Items {
		if item.Help != "" {
			lines = append(lines, fmt.Sprintf("Help for %s: %s\n", item.Backend, item.Help))
		}
	}
	slices.Sort(lines)
	if len(lines) > 0 {
		fmt.Fprint(out, "\n", strings.Join(slices.Compact(lines), ""))
	}
}

// writeExceptions prints YAML documents, with all else in comments.
func (a *Answer) writeExceptions(out io.Writer) error {
	suggested := slices.DeleteFunc(a.latestDenials(), func(item Item) bool { return item.Exception == nil })
	for i, item := range suggested {
		if i == 0 {
			fmt.Fprintf(out, "\n# The YAML below would waive the latest denial of %s for a day.\n"+
				"# Read it first: whoever may create Events in a namespace can make up a denial there.\n",
				item.Object())
		}
		document, err := yaml.Marshal(item.Exception)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "---")
		for _, sentence := range cautions(&item.Exception.Spec) {
			fmt.Fprintln(out, "#", sentence)
		}
		fmt.Fprintf(out, "%s", document)
	}
	return nil
}

// latestDenials returns the items with an exception that belong to the latest write which has one. An exception that
// exists already counts too, or each run of the command would offer to waive an older write.
func (a *Answer) latestDenials() (denials []Item) {
	var latest *events.Record
	for _, item := range slices.Backward(a.Items) {
		if item.Exception == nil && item.ExistingException == "" {
			continue
		}
		latest = cmp.Or(latest, &item.Record)
		isNew := !slices.ContainsFunc(denials, func(other Item) bool {
			return other.Backend == item.Backend && other.PodTemplate == item.PodTemplate
		})
		if item.Write == latest.Write && latest.Last.Sub(item.Last) < longestWrite && isNew {
			denials = append(denials, item)
		}
	}
	return denials
}
