package apis

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	strictjson "sigs.k8s.io/json"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
)

// pollInterval is how often Watch reads the files. Reading follows every
// symlink afresh, which file notifications do not.
const pollInterval = 250 * time.Millisecond

// Files reads Backends from a file, or from the .yaml, .yml and .json files in a folder.
type Files struct {
	Path string
	// Check, if set, can refuse a Backend that is valid in itself.
	Check func(*AdmissionBackend) error

	loaded snapshot
}

// snapshot is the content of the files at one time, or why there is none.
type snapshot struct {
	names    []string
	contents [][]byte
	problem  string
}

// Load returns the Backends, or an error that names file, Backend and field.
func (f *Files) Load() ([]*AdmissionBackend, error) {
	f.loaded = f.read()
	return f.parse(f.loaded)
}

// Watch calls changed whenever the files differ from those last loaded, until
// ctx ends. It waits for two equal reads, so it skips a file that is being written.
func (f *Files) Watch(ctx context.Context, changed func([]*AdmissionBackend, error)) {
	for previous := f.loaded; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
		}
		current := f.read()
		if reflect.DeepEqual(current, previous) && !reflect.DeepEqual(current, f.loaded) {
			f.loaded = current
			changed(f.parse(current))
		}
		previous = current
	}
}

func (f *Files) read() snapshot {
	names, err := f.list()
	s := snapshot{names: names, contents: make([][]byte, len(names))}
	for i := 0; i < len(names) && err == nil; i++ {
		s.contents[i], err = os.ReadFile(names[i])
	}
	if err != nil {
		return snapshot{problem: err.Error()}
	}
	return s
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
		if !strings.HasPrefix(name, ".") && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			names = append(names, filepath.Join(f.Path, entry.Name()))
		}
	}
	return names, err
}

func (f *Files) parse(s snapshot) ([]*AdmissionBackend, error) {
	if s.problem != "" {
		return nil, errors.New(s.problem)
	}
	var backends []*AdmissionBackend
	var errs []error
	sources := map[string]string{}
	for i, name := range s.names {
		documents, err := manifest.Read(name, bytes.NewReader(s.contents[i]))
		errs = append(errs, err)
		for _, document := range documents {
			name := document.Object.Get("metadata", "name").Text()
			backend, err := decode(document.Object)
			if err == nil && f.Check != nil {
				err = f.Check(backend)
			}
			if first, taken := sources[name]; err == nil && taken {
				err = fmt.Errorf("metadata.name: duplicate of the Backend in %s", first)
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: Backend %q: %w", document.Source, name, err))
			}
			backends, sources[name] = append(backends, backend), document.Source
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return backends, nil
}

func decode(object *jsondoc.Value) (*AdmissionBackend, error) {
	if object.Get("apiVersion").Text() != APIVersion || object.Get("kind").Text() != Kind {
		return nil, fmt.Errorf("expected apiVersion %s and kind %s", APIVersion, Kind)
	}
	// As text, a bare number gets Validate's advice on units in place of a type error.
	if timeout := object.Get("spec", "timeout"); timeout.Kind() == jsondoc.Number {
		object = object.With(jsondoc.Pointer{"spec", "timeout"}, jsondoc.NewString(string(timeout.Bytes())))
	}
	return Decode(object.Bytes())
}

// Decode reads and validates a Backend. With an error it returns as much as could be read.
func Decode(data []byte) (*AdmissionBackend, error) {
	backend := &AdmissionBackend{}
	unknown, err := strictjson.UnmarshalStrict(data, backend)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s: must be %s, got %s", wrong.Field, expected(wrong.Type), wrong.Value)
	}
	if err = errors.Join(append(unknown, err)...); err != nil {
		return backend, err
	}
	return backend, backend.Validate()
}

// expected names a Go type in the terms of YAML.
func expected(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string (put it in quotes)"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	}
	return "a whole number"
}
