package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// Report is the result of a check.
type Report struct {
	Allowed bool
	Items   []Item
	// Notes say what the check could not know.
	Notes []string

	noted map[string]bool
	// gaps are the notes which say that a Backend did not judge something that it might have.
	gaps     []string
	judged   int32
	judgedBy map[string]int32
	// reuse says, for each Backend, whether a gateway reuses its answers.
	reuse map[string]string
	// passedOver has the source of each document that is not for a cluster as it stands.
	passedOver []string
	// validation is set if there are no objects, and the Backends alone were checked.
	validation *validation
	// failure is an error that is not about one object or Backend.
	failure error
	// stdinName is the file at which the formats for CI place what came from standard input.
	stdinName string
}

// Unfinished returns the report of a check that ended with an error before it had results.
func Unfinished(err error) *Report {
	r := newReport()
	r.Allowed = false
	r.failure = err
	return r
}

// RequireComplete makes it an error if the check is Incomplete.
func (r *Report) RequireComplete() {
	if err := r.Incomplete(); err != nil {
		r.failure = fmt.Errorf("--strict: %w", err)
	}
}

// NameStdin says from which file standard input was made.
func (r *Report) NameStdin(file string) {
	r.stdinName = file
}

func newReport() *Report {
	return &Report{Allowed: true, noted: map[string]bool{}, judgedBy: map[string]int32{}, reuse: map[string]string{}}
}

func (r *Report) add(item Item) {
	r.Items = append(r.Items, item)
	r.Allowed = r.Allowed && item.GetAllowed()
	judges := item.judges()
	for _, name := range judges {
		r.judgedBy[name]++
	}
	if len(judges) > 0 {
		r.judged++
	}
}

// Note adds the notes that the report lacks.
func (r *Report) Note(texts ...string) {
	for _, text := range texts {
		if !r.noted[text] {
			r.Notes = append(r.Notes, text)
		}
		r.noted[text] = true
	}
}

// Gap adds a note that is an error with --strict.
func (r *Report) Gap(text string) {
	if !r.noted[text] {
		r.gaps = append(r.gaps, text)
	}
	r.Note(text)
}

// PassOverToolFile notes that a file of another tool was not judged.
func (r *Report) PassOverToolFile(source string) {
	r.passOver(source, source+" configures another tool, and was passed over.")
}

func (r *Report) passOver(source, note string) {
	r.passedOver = append(r.passedOver, source)
	r.Note(note)
}

// Err returns an error if the check has failed, an object was refused for want of a verdict, or a Backend is wrong.
func (r *Report) Err() error {
	return errors.Join(r.firstFault(), r.failure)
}

func (r *Report) firstFault() error {
	if r.validation != nil {
		return r.validation.err()
	}
	i := slices.IndexFunc(r.Items, func(item Item) bool { return item.failed })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", r.Items[i].GetSource(), r.Items[i].refusal.Message)
}

// Incomplete returns an error if nothing was judged, or a Backend failed open or lacked information.
func (r *Report) Incomplete() error {
	var errs []error
	if r.judged == 0 {
		errs = append(errs, errors.New("no Backend judged any object"))
	}
	for _, gap := range r.gaps {
		errs = append(errs, errors.New(verdict.Line(gap, maxLine)))
	}
	return errors.Join(errs...)
}

// summary says how much was judged, by whom, and what was passed over.
func (r *Report) summary() string {
	if len(r.passedOver) == 0 {
		return r.counts()
	}
	return fmt.Sprintf("%s Passed over: %s.", r.counts(), strings.Join(r.passedOver, ", "))
}

func (r *Report) counts() string {
	if r.validation != nil {
		return r.validation.summary()
	}
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(r.judgedBy)) {
		counts = append(counts, fmt.Sprintf("%d by %s", r.judgedBy[name], name))
	}
	return strings.TrimSuffix(fmt.Sprintf("Judged %d of %s: %s", r.judged, count(len(r.Items), "object"),
		strings.Join(counts, ", ")), ": ") + "."
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Response returns the report as the API gives it.
func (r *Report) Response() *gatewayv1.ExplainResponse {
	response := &gatewayv1.ExplainResponse{
		Allowed: r.Allowed, Notes: r.Notes,
		Summary: &gatewayv1.Summary{Objects: int32(len(r.Items)), Judged: r.judged, JudgedBy: r.judgedBy, Gaps: r.gaps},
	}
	for _, item := range r.Items {
		response.Items = append(response.Items, item.Item)
	}
	return response
}
