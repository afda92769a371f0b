package source

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/internal/manifest"
)

// pollInterval is how often Run reads the files. Reading follows every
// symlink afresh, which file notifications do not.
const pollInterval = 250 * time.Millisecond

// Files reads Backends, bindings and exceptions from a file, or from the .yaml, .yml and .json files in a folder.
type Files struct {
	Path string
	// Namespace, if set, is that of a binding that names none.
	Namespace string
	// Check, if set, can refuse a Backend that is valid in itself.
	Check func(*apis.AdmissionBackend) error
	// Changed is called when Run has found a change.
	Changed func()

	loaded  content
	desired atomic.Pointer[Desired]
}

// content is that of the files at one time, or why there is none.
type content struct {
	names   []string
	texts   [][]byte
	problem string
}

// Load reads the files for the first time. Its error names file, Backend and field.
func (f *Files) Load() error {
	f.loaded = f.read()
	desired := f.parse(f.loaded)
	f.desired.Store(desired)
	return desired.Err
}

// Desired implements Source. It returns the same pointer until the files change.
func (f *Files) Desired() *Desired {
	return f.desired.Load()
}

// Written returns the document of each Backend and binding, by name, as the files were last read.
// It must not go with Run.
func (f *Files) Written() map[string]manifest.Document {
	written := map[string]manifest.Document{}
	for i, name := range f.loaded.names {
		documents, _ := f.documents(name, f.loaded.texts[i]) // Load has given the error.
		for _, document := range documents {
			if document.Object.Get("kind").Text() != apis.ExceptionKind {
				written[nameOf(document.Object)] = document
			}
		}
	}
	return written
}

// Run implements Source. It waits for two equal reads, so it skips a file that is being written.
func (f *Files) Run(ctx context.Context) {
	previous := f.loaded
	wait.UntilWithContext(ctx, func(context.Context) {
		current := f.read()
		if reflect.DeepEqual(current, previous) && !reflect.DeepEqual(current, f.loaded) {
			f.reload(current)
		}
		previous = current
	}, pollInterval)
}

func (f *Files) reload(current content) {
	f.loaded = current
	desired := f.parse(current)
	if desired.Err != nil {
		desired.Backends = f.Desired().Backends
		desired.Exceptions = f.Desired().Exceptions
		desired.Bindings = f.Desired().Bindings
	}
	f.desired.Store(desired)
	f.Changed()
}

func (f *Files) read() content {
	names, err := f.list()
	c := content{names: names, texts: make([][]byte, len(names))}
	for i := 0; i < len(names) && err == nil; i++ {
		c.texts[i], err = os.ReadFile(names[i])
	}
	if err != nil {
		return content{problem: err.Error()}
	}
	return c
}

func (f *Files) list() ([]string, error) {
	if info, err := os.Stat(f.Path); err != nil || !info.IsDir() {
		return []string{f.Path}, err
	}
	entries, err := os.ReadDir(f.Path)
	var names []string
	for _, entry := range entries {
		// A mounted ConfigMap keeps its versions in hidden folders, and editors their drafts in hidden files.
		name := strings.ToLower(entry.Name())
		if !strings.HasPrefix(name, ".") && !manifest.IsToolFile(name) &&
			slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			names = append(names, filepath.Join(f.Path, entry.Name()))
		}
	}
	return names, err
}

// ToolFiles returns the files in a folder of Backends that are not read because they configure another tool.
func ToolFiles(path string) (names []string) {
	entries, _ := os.ReadDir(path) // A file has none.
	for _, entry := range entries {
		if manifest.IsToolFile(entry.Name()) {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	return names
}

// Unread returns a note for each folder inside a folder of Backends that has such files too.
func Unread(path string) (notes []string) {
	entries, _ := os.ReadDir(path) // A file has none.
	for _, entry := range entries {
		if !entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		folder := filepath.Join(path, entry.Name())
		if names, _, _ := manifest.Expand([]string{folder}, true); len(names) > 0 {
			notes = append(notes,
				fmt.Sprintf("The files in %s were not read: --backends takes no folders inside its folder.", folder))
		}
	}
	return notes
}
