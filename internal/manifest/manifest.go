// Package manifest reads Kubernetes objects from YAML and JSON as people save them.
package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	goyaml "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// maxBytes bounds one input, so that a wrong path or an endless pipe is refused quickly.
const maxBytes = 64 << 20

// Document is one object of an input.
type Document struct {
	// Source says where it stands, such as "apps.yaml, document 2".
	Source string
	Object *jsondoc.Value
}

// ReadFiles returns the objects of several inputs, as ReadFile reads them.
func ReadFiles(names []string, stdin io.Reader) (documents []Document, err error) {
	for _, name := range names {
		more, err := ReadFile(name, stdin)
		if err != nil {
			return nil, err
		}
		documents = append(documents, more...)
	}
	return documents, nil
}

// ReadFile reads the named file, or stdin if the name is "-".
func ReadFile(name string, stdin io.Reader) ([]Document, error) {
	if name == "-" {
		return Read("stdin", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return Read(name, file)
}

// Read returns the objects of an input, with Lists opened and empty documents
// left out. An input with no document at all is an error: it is more often
// the output of a failed command than meant. An empty List is not.
func Read(name string, input io.Reader) ([]Document, error) {
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(input, maxBytes+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(text) > maxBytes-len("\uFEFF") {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB", name, maxBytes>>20)
	}
	// YAML takes a lone CR as a line break, and the splitter must agree with it.
	values, err := split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	if err != nil {
		return nil, fmt.Errorf("%s, document %d: %w", name, len(values)+1, err)
	}
	if len(values) == 0 {
		return nil, fmt.Errorf("%s: holds no object", name)
	}
	var documents []Document
	for i, value := range values {
		source := name
		if len(values) > 1 {
			source = fmt.Sprintf("%s, document %d", name, i+1)
		}
		if documents, err = flatten(documents, source, value); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// split returns the documents of text, up to the first that is wrong.
func split(text string) ([]*jsondoc.Value, error) {
	var values []*jsondoc.Value
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		chunk, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err != nil {
			return values, err
		}
		texts, err := toJSON(bytes.TrimPrefix(chunk, []byte("---")))
		if err != nil {
			return values, err
		}
		for _, text := range texts {
			value, err := jsondoc.Parse(text)
			if err != nil {
				return values, err
			}
			if value.Kind() != jsondoc.Null {
				values = append(values, value)
			}
		}
	}
}

// toJSON converts a YAML document. JSON is kept as it is: YAML would round its
// numbers, and would read only the first of several objects in a row.
func toJSON(chunk []byte) ([][]byte, error) {
	var texts [][]byte
	for decoder := jsontext.NewDecoder(bytes.NewReader(chunk)); ; {
		end := decoder.InputOffset()
		text, err := decoder.ReadValue()
		switch {
		case err == nil && text.Kind() == '{':
			texts = append(texts, text.Clone())
		case len(texts) == 0:
			text, err := fromYAML(chunk)
			return [][]byte{text}, err
		case onlyComments.Match(chunk[end:]):
			return texts, nil
		default:
			return nil, fmt.Errorf("what follows JSON object %d is not a JSON object", len(texts))
		}
	}
}

// fromYAML refuses what follows the first document, which the converter would silently drop.
func fromYAML(chunk []byte) ([]byte, error) {
	text, err := yaml.YAMLToJSONStrict(chunk)
	if err != nil {
		return nil, err
	}
	var skipped any
	if decoder := goyaml.NewDecoder(bytes.NewReader(chunk)); decoder.Decode(&skipped) == nil && !errors.Is(decoder.Decode(&skipped), io.EOF) {
		return nil, errors.New("more follows the object: put a line of --- between documents")
	}
	return text, nil
}

var onlyComments = regexp.MustCompile(`^(\s|#.*)*$`)

func flatten(documents []Document, source string, value *jsondoc.Value) ([]Document, error) {
	if value.Kind() != jsondoc.Object {
		return nil, fmt.Errorf("%s: expected an object with apiVersion and kind", source)
	}
	itemKind, isList := strings.CutSuffix(value.Get("kind").Text(), "List")
	if items := value.Get("items").Kind(); !isList || items != jsondoc.Array && items != jsondoc.Null {
		return append(documents, Document{source, value}), nil
	}
	for i, item := range value.Get("items").Items() {
		// The apiserver leaves the type out of the items of a typed list.
		if item.Kind() == jsondoc.Object && item.Get("kind") == nil && itemKind != "" {
			item = item.With(jsondoc.Pointer{"apiVersion"}, value.Get("apiVersion")).With(jsondoc.Pointer{"kind"}, jsondoc.NewString(itemKind))
		}
		var err error
		if documents, err = flatten(documents, fmt.Sprintf("%s, item %d", source, i+1), item); err != nil {
			return nil, err
		}
	}
	return documents, nil
}
