package meter

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/admitgate/admitgate/services/cel/internal/complexity"
	"github.com/admitgate/admitgate/services/cel/internal/pattern"
)

// searches are the functions of a text and a regular expression. The libraries' own compile any
// pattern, and cannot be stopped.
var searches = map[string]func(m *Meter, p *pattern.Pattern, text string, limit int) ref.Val{
	"matches": matches,
	"find":    find,
	"findAll": findAll,
}

// notConstant hides a constant pattern from cel-go, which would put its own call in the place of ours.
type notConstant struct{ interpreter.InterpretableV2 }

func meterSearch(call *meteredCall, budget *complexity.Budget) error {
	var constant *pattern.Pattern
	if arg, isConstant := call.args[1].(interpreter.InterpretableConst); isConstant {
		if text, isText := arg.Value().(types.String); isText {
			var err error
			constant, err = budget.CompilePattern(string(text))
			if err != nil {
				return err
			}
			call.args = slices.Clone(call.args)
			call.args[1] = notConstant{arg}
		}
	}
	name := call.Function()
	call.invoke = func(m *Meter, args []ref.Val) ref.Val { return runSearch(m, name, constant, args) }
	return nil
}

// runSearch compiles the second argument if it is given no pattern.
func runSearch(m *Meter, function string, p *pattern.Pattern, args []ref.Val) ref.Val {
	text, isText := args[0].(types.String)
	source, isSource := args[1].(types.String)
	limit := types.IntNegOne
	isLimit := true
	if len(args) == 3 {
		limit, isLimit = args[2].(types.Int)
	}
	if !isText || !isSource || !isLimit {
		return types.NoSuchOverloadErr()
	}
	if p == nil {
		var err error
		p, err = pattern.Compile(string(source))
		switch {
		case errors.Is(err, pattern.ErrTooLarge):
			stopAsTooCostly(err.Error())
		case err != nil && function == "matches":
			return types.WrapErr(err)
		case err != nil:
			return types.NewErr("Illegal regex: %v", err)
		}
	}
	return searches[function](m, p, string(text), int(limit))
}

// stoppingReader lets a long search end with the call. A search of a string is faster.
type stoppingReader struct {
	*strings.Reader
	meter *Meter
}

func (r stoppingReader) ReadRune() (rune, int, error) {
	r.meter.stopIfDone()
	return r.Reader.ReadRune()
}

func matches(m *Meter, p *pattern.Pattern, text string, _ int) ref.Val {
	if len(text)*p.Instructions <= maxSteps {
		return types.Bool(p.MatchString(text))
	}
	return types.Bool(p.MatchReader(stoppingReader{strings.NewReader(text), m}))
}

func find(m *Meter, p *pattern.Pattern, text string, _ int) ref.Val {
	if len(text)*p.Instructions <= maxSteps {
		return types.String(p.FindString(text))
	}
	place := p.FindReaderIndex(stoppingReader{strings.NewReader(text), m})
	if place == nil {
		return types.String("")
	}
	return types.String(text[place[0]:place[1]])
}

// findAll may read all the rest of the text for each match.
func findAll(m *Meter, p *pattern.Pattern, text string, limit int) ref.Val {
	if len(text)*len(text) <= maxSteps/p.Instructions {
		return types.NewStringList(types.DefaultTypeAdapter, p.FindAllString(text, limit))
	}
	found, err := findAllStoppably(m, p, text, limit)
	if err != nil {
		return types.WrapErr(err)
	}
	return types.NewStringList(types.DefaultTypeAdapter, found)
}

// findAllStoppably gives what FindAllString does.
func findAllStoppably(m *Meter, p *pattern.Pattern, text string, limit int) ([]string, error) {
	later, err := p.AfterOneCharacter()
	if err != nil {
		return nil, err
	}
	// A later search starts one character early, which is what ^ and \b need to see.
	next := func(from int) []int {
		if from == 0 {
			return p.FindReaderIndex(stoppingReader{strings.NewReader(text), m})
		}
		_, width := utf8.DecodeLastRuneInString(text[:from])
		from -= width
		place := later.FindReaderSubmatchIndex(stoppingReader{strings.NewReader(text[from:]), m})
		if place == nil {
			return nil
		}
		return []int{from + place[2], from + place[3]}
	}
	var found []string
	lastEnd := -1
	for from := 0; from <= len(text) && len(found) != limit; {
		place := next(from)
		if place == nil {
			break
		}
		// An empty match right after another does not count.
		if place[1] != lastEnd {
			found = append(found, text[place[0]:place[1]])
			m.needBytes(len(found) * itemBytes)
		}
		lastEnd = place[1]
		if lastEnd > from {
			from = lastEnd
		} else {
			_, width := utf8.DecodeRuneInString(text[from:])
			from += max(width, 1)
		}
	}
	return found, nil
}
