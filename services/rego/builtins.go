package rego

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/admitgate/admitgate/internal/params/regoparams"
)

// capabilities are those of OPA, without the unsupported functions. The compiler refuses any use of those.
var capabilities = sync.OnceValue(func() *ast.Capabilities {
	c := ast.CapabilitiesForThisVersion()
	c.Builtins = slices.DeleteFunc(c.Builtins, func(b *ast.Builtin) bool {
		return regoparams.UnsupportedFunctions[b.Name] != ""
	})
	c.AllowNet = []string{}
	return c
})

const (
	// maxResultBytes bounds the estimated size of the result of one function.
	maxResultBytes = 32 << 20
	// valueBytes is about what OPA keeps for a value, besides its text.
	valueBytes = 64
	// parsedBytes is about what a byte of text takes once it is parsed or divided into values.
	parsedBytes = 16
)

// resultSizes estimates the results of the functions that can give far more than they take. The heapGuard acts only
// between two calls of functions, and a single one of these could exhaust the memory.
var resultSizes = map[string]func(operands []*ast.Term) float64{
	"array.concat": func(o []*ast.Term) float64 { return valueBytes * (lengthOf(o[0]) + lengthOf(o[1])) },
	"bits.lsh":     func(o []*ast.Term) float64 { return numberOf(o[1]) * parsedBytes },
	"concat":       func(o []*ast.Term) float64 { return lengthOf(o[0])*lengthOf(o[1]) + sizeOf(o[1]) },
	"sprintf":      func(o []*ast.Term) float64 { return sizeOf(o[1]) },

	"replace":           func(o []*ast.Term) float64 { return occurrences(o[0], o[1]) * lengthOf(o[2]) },
	"regex.replace":     func(o []*ast.Term) float64 { return lengthOf(o[0]) * lengthOf(o[2]) },
	"strings.replace_n": replaceNSize,

	"split":                            func(o []*ast.Term) float64 { return occurrences(o[0], o[1]) * valueBytes },
	"indexof_n":                        parsedSize(0),
	"regex.split":                      parsedSize(1),
	"regex.find_n":                     parsedSize(1),
	"regex.find_all_string_submatch_n": parsedSize(1),
	"json.unmarshal":                   parsedSize(0),
	"yaml.unmarshal":                   parsedSize(0),

	"json.marshal":              func(o []*ast.Term) float64 { return sizeOf(o[0]) },
	"json.marshal_with_options": func(o []*ast.Term) float64 { return sizeOf(o[0]) },
	"yaml.marshal":              func(o []*ast.Term) float64 { return sizeOf(o[0]) },
}

// restrictBuiltins edits OPA's table of functions, which is global to the process. It puts a check before each function
// in resultSizes. It also replaces the unsupported ones, in case a way of calling them escapes the compiler.
var restrictBuiltins = sync.OnceFunc(func() {
	for name, reason := range regoparams.UnsupportedFunctions {
		topdown.RegisterBuiltinFunc(name, func(topdown.BuiltinContext, []*ast.Term, func(*ast.Term) error) error {
			return topdown.Halt{Err: errors.New(reason)}
		})
	}
	for name, estimate := range resultSizes {
		original := topdown.GetBuiltin(name)
		topdown.RegisterBuiltinFunc(name,
			func(c topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
				if estimate(operands) > maxResultBytes {
					// Any other error would only make the expression undefined, and so hide a violation.
					return topdown.Halt{Err: errNoMemory}
				}
				return original(c, operands, yield)
			})
	}
})

func parsedSize(operand int) func([]*ast.Term) float64 {
	return func(o []*ast.Term) float64 { return lengthOf(o[operand]) * parsedBytes }
}

func replaceNSize(operands []*ast.Term) (size float64) {
	if replacements, ok := operands[0].Value.(ast.Object); ok {
		replacements.Foreach(func(from, to *ast.Term) { size += occurrences(operands[1], from) * lengthOf(to) })
	}
	return size
}

// lengthOf returns the bytes of a string or the items of a collection, and 0 for any other value.
func lengthOf(term *ast.Term) float64 {
	switch value := term.Value.(type) {
	case ast.String:
		return float64(len(value))
	case interface{ Len() int }:
		return float64(value.Len())
	}
	return 0
}

func numberOf(term *ast.Term) float64 {
	number, isNumber := term.Value.(ast.Number)
	if !isNumber {
		return 0
	}
	if value, fits := number.Float64(); fits {
		return value
	}
	return math.Inf(1)
}

func occurrences(text, part *ast.Term) float64 {
	whole, _ := text.Value.(ast.String)
	sought, _ := part.Value.(ast.String)
	return float64(strings.Count(string(whole), string(sought)))
}

// sizeOf returns the size of a value in which each shared part is written out. It stops counting past maxResultBytes.
func sizeOf(term *ast.Term) float64 {
	size := 0
	ast.WalkTerms(term, func(part *ast.Term) bool {
		text, _ := part.Value.(ast.String)
		size += valueBytes + len(text)
		return size > maxResultBytes
	})
	return float64(size)
}
