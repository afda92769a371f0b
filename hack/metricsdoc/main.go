// Command metricsdoc prints docs/metrics.md from the Go source in the folder that its argument names.
// It reads the source because a running gateway shows a metric only once the metric has a series.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

//go:embed header.txt
var header string

// metricTypes gives the type of metric that each function declares. Every one of these functions takes the name, the
// help and the labels in that order. Those in lower case are the helpers of the package observe/metrics.
var metricTypes = map[string]string{
	"counter": "counter", "NewCounterVec": "counter",
	"gauge": "gauge", "NewGaugeVec": "gauge", "NewGaugeFunc": "gauge", "NewDesc": "gauge",
	"seconds": "histogram", "NewHistogramVec": "histogram",
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: metricsdoc FOLDER")
	}
	var rows []string
	err := filepath.WalkDir(os.Args[1], func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		found, err := rowsIn(path)
		rows = append(rows, found...)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	slices.Sort(rows)
	fmt.Print(header, strings.Join(rows, ""))
}

// rowsIn returns a row of the table for each metric that a file declares.
func rowsIn(path string) (rows []string, err error) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	for node := range ast.Preorder(file) {
		call, isCall := node.(*ast.CallExpr)
		if !isCall {
			continue
		}
		metricType := metricTypes[functionName(call)]
		texts := stringArguments(call)
		if metricType == "" || len(texts) == 0 || !strings.HasPrefix(texts[0], "admitgate_") {
			continue
		}
		if len(texts) < 2 || !strings.HasSuffix(texts[1], ".") {
			return nil, errors.New(texts[0] + " needs a help text that is one string literal and ends with a full stop")
		}
		labels := ""
		if len(texts) > 2 {
			labels = "`" + strings.Join(texts[2:], "`, `") + "`"
		}
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s | %s |\n", texts[0], metricType, labels, texts[1]))
	}
	return rows, nil
}

func functionName(call *ast.CallExpr) string {
	switch function := call.Fun.(type) {
	case *ast.Ident:
		return function.Name
	case *ast.SelectorExpr:
		return function.Sel.Name
	}
	return ""
}

// stringArguments returns the string literals in a call's arguments, except for those inside a function literal.
func stringArguments(call *ast.CallExpr) (texts []string) {
	for _, argument := range call.Args {
		ast.Inspect(argument, func(node ast.Node) bool {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, _ := strconv.Unquote(literal.Value) // The parser has checked the literal.
				texts = append(texts, text)
			}
			_, isFunction := node.(*ast.FuncLit)
			return !isFunction
		})
	}
	return texts
}
