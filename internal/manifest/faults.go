package manifest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
)

const (
	noBreakSpace = "\u00a0"
	noBreakFault = "a no-break space (U+00A0) stands where YAML needs a plain one"
	lastCounts   = "The last value was taken"
	mergeTag     = "!!merge"
)

var errorLine = regexp.MustCompile(`\bline (\d+):`)

// slips are the usual causes of an error that the YAML library does not name.
var slips = []struct {
	line  *regexp.Regexp
	cause string
}{
	{regexp.MustCompile("^ {0,3}(```|~~~)"), "a Markdown fence is not YAML: remove it, and the text around it"},
	{regexp.MustCompile(`^ *\t\s*[^\s#]`), "it is indented with a tab, and YAML needs spaces"},
	{regexp.MustCompile(`^[ -]*\x{a0}|:\x{a0}`), noBreakFault},
}

// inFile makes the line numbers in the YAML library's error those of the file.
func (p *part) inFile(message string) string {
	return errorLine.ReplaceAllStringFunc(message, func(match string) string {
		number, _ := strconv.Atoi(errorLine.FindStringSubmatch(match)[1])
		return fmt.Sprintf("line %d:", p.before+number)
	})
}

// explain adds the likely cause to a syntax error. The library names the line of the cause, the
// next, or an earlier one.
func (p *part) explain(err error) error {
	named := 0
	if match := errorLine.FindStringSubmatch(err.Error()); match != nil {
		named, _ = strconv.Atoi(match[1])
	}
	number := 0
	for line := range strings.Lines(string(p.text)) {
		number++
		for _, slip := range slips {
			if number >= named-1 && slip.line.MatchString(line) {
				return fmt.Errorf("line %d: %s (%s)", p.before+number, slip.cause, p.inFile(err.Error()))
			}
		}
	}
	return fmt.Errorf("%s", p.inFile(err.Error()))
}

// findNoBreakSpace refuses a key that is indented with them. It is valid YAML, at another level than it seems.
func (p *part) findNoBreakSpace(node *yamlv3.Node) error {
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 && child.Style == 0 &&
			strings.HasPrefix(child.Value, noBreakSpace) {
			return fmt.Errorf("line %d: %s", p.before+child.Line, noBreakFault)
		}
		if err := p.findNoBreakSpace(child); err != nil {
			return err
		}
	}
	return nil
}

// findDuplicates notes each key whose value is lost, and reports whether it has met a merge key.
func (p *part) findDuplicates(node *yamlv3.Node) (merges bool) {
	written := map[string]bool{}
	for i, child := range node.Content {
		merges = p.findDuplicates(child) || merges
		if isKey := node.Kind == yamlv3.MappingNode && i%2 == 0; !isKey {
			continue
		}
		switch {
		case child.Tag == mergeTag:
			merges = true
			for _, key := range mergedKeys(nil, node.Content[i+1]) {
				if written[key] {
					fault := fmt.Sprintf("line %d: << overrides the key %q above it", p.before+child.Line, key)
					p.losses = append(p.losses, loss{fault, "The merged value was taken"})
				}
			}
		case written[child.Value]:
			p.noteDuplicate(child.Line, child.Value)
		default:
			written[child.Value] = true
		}
	}
	return merges
}

func (p *part) noteDuplicate(line int, key string) {
	p.losses = append(p.losses, loss{fmt.Sprintf("line %d: the key %q is given twice", p.before+line, key), lastCounts})
}

// mergedKeys appends those that the value of a merge key brings. The converter has already bounded the aliases.
func mergedKeys(keys []string, node *yamlv3.Node) []string {
	if node.Alias != nil {
		return mergedKeys(keys, node.Alias)
	}
	for i, child := range node.Content {
		isKey := i%2 == 0
		switch {
		case node.Kind == yamlv3.SequenceNode:
			keys = mergedKeys(keys, child)
		case isKey && child.Tag == mergeTag:
			keys = mergedKeys(keys, node.Content[i+1])
		case isKey:
			keys = append(keys, child.Value)
		}
	}
	return keys
}
