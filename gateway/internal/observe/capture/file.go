package capture

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

const (
	// maxSubject and maxReplica keep a file's name within the 255 bytes that file systems allow.
	maxSubject = 120
	maxReplica = 80
	// maxYAMLDepth bounds indentation, which can make a deep object hundreds of times larger.
	maxYAMLDepth = 40
)

var unsafeInName = regexp.MustCompile(`[^a-z0-9]+`)

// Save writes a capture into a folder as a case that only its owner can read, and returns the file's path.
// If something has that name, it is left alone and the error is fs.ErrExist.
func Save(dir string, c *gatewayv1.Capture) (path string, err error) {
	path = filepath.Join(dir, fileName(c))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return path, err
	}
	text, err := encode(c)
	if err == nil {
		_, err = file.Write(text)
	}
	err = errors.Join(err, file.Close())
	if err != nil { // A part must not pass for the whole in the next run.
		return path, errors.Join(err, os.Remove(path))
	}
	return path, nil
}

// fileName is the same each time that a capture is fetched, and sorts by time.
// It holds the replica, since two of them can give the same number in the same millisecond.
func fileName(c *gatewayv1.Capture) string {
	subject := strings.ToLower(strings.Join([]string{c.GetOperation(), c.GetResource(), c.GetNamespace(), c.GetName()},
		"-"))
	subject = unsafeInName.ReplaceAllString(subject, "-")
	subject = strings.Trim(subject[:min(len(subject), maxSubject)], "-")
	prefix := timeOf(c).Format("20060102T150405.000Z")
	if replica := unsafeInName.ReplaceAllString(c.GetReplica(), "-"); replica != "" {
		prefix += "-" + replica[max(0, len(replica)-maxReplica):] // Pods differ at the end of their names.
	}
	return fmt.Sprintf("%s-%d-%s.yaml", prefix, c.GetSequence(), subject)
}

// Compare orders captures by time.
func Compare(a, b *gatewayv1.Capture) int {
	return timeOf(a).Compare(timeOf(b))
}

func timeOf(c *gatewayv1.Capture) time.Time {
	t, _ := time.Parse(time.RFC3339, c.GetTime()) // The zero time will do for a name.
	return t.UTC()
}

// encode returns YAML, or JSON for an object that YAML would change. Either is read from a .yaml file.
func encode(c *gatewayv1.Capture) ([]byte, error) {
	captured, err := jsondoc.Parse([]byte(c.GetObject()))
	if err != nil {
		return nil, fmt.Errorf("capture %d: %w", c.GetSequence(), err)
	}
	document := expectation(c)
	for name, value := range captured.Members() {
		document = document.With(jsondoc.Pointer{name}, value)
	}
	text, exact := asYAML(Describe(c), document)
	if exact {
		return text, nil
	}
	var members []string
	for name, value := range document.Members() {
		members = append(members, fmt.Sprintf("%s: %s", jsondoc.NewString(name).Bytes(), value.Bytes()))
	}
	return []byte("{\n" + strings.Join(members, ",\n") + "\n}\n"), nil
}

// expectation returns the head of a case. A denial expects itself. What a failure or a difference
// should have been is for the user to say.
func expectation(c *gatewayv1.Capture) *jsondoc.Value {
	head := jsondoc.NewObject().With(jsondoc.Pointer{"name"}, jsondoc.NewString(title(c)))
	if c.GetDifference() != nil {
		return head
	}
	for _, call := range c.GetCalls() {
		// A case cannot expect a denial that is not enforced of a request that something else refuses.
		if call.GetOutcome() != string(verdict.Denied) || !call.GetEnforced() && !c.GetAllowed() {
			continue
		}
		head = head.
			With(jsondoc.Pointer{"outcome"}, jsondoc.NewString("Denied")).
			With(jsondoc.Pointer{"backend"}, jsondoc.NewString(call.GetBackend()))
		if !call.GetEnforced() {
			head = head.With(jsondoc.Pointer{"enforced"}, jsondoc.NewBool(false))
		}
		break
	}
	return head
}

// asYAML keeps the order of the document's own members, and reports whether the text reads back as the document.
func asYAML(comments []string, document *jsondoc.Value) (text []byte, exact bool) {
	if depth(document.Bytes()) > maxYAMLDepth {
		return nil, false
	}
	for _, comment := range comments {
		text = fmt.Appendf(text, "# %s\n", comment)
	}
	for name, value := range document.Members() {
		member, err := yaml.JSONToYAML(jsondoc.NewObject().With(jsondoc.Pointer{name}, value).Bytes())
		if err != nil {
			return nil, false
		}
		text = append(text, member...)
	}
	read, err := manifest.Read("capture", bytes.NewReader(text))
	return text, err == nil && len(read) == 1 && jsondoc.Equal(read[0].Object, document)
}

func depth(text []byte) (deepest int) {
	decoder := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true),
		jsontext.AllowInvalidUTF8(true))
	for {
		if _, err := decoder.ReadToken(); err != nil {
			return deepest
		}
		deepest = max(deepest, decoder.StackDepth())
	}
}
