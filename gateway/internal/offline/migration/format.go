// Package migration runs the test files of other policy engines against the Backends that import makes of their
// policies, so that a user can see that a migration changes no decision.
package migration

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
)

// Format is the test file of one engine.
type Format struct {
	// FileNames are those by which the engine finds its test files in a folder.
	FileNames []string
	// Recognizes reports whether a document is such a test.
	Recognizes func(manifest.Document) bool
	// Read reads a test, and the files that it names. Those are relative to the folder of its File.
	Read func(manifest.Document) ([]Scenario, error)
}

// Scenario is some policies, and the cases that run against them.
type Scenario struct {
	// Policies are the input of import, with any exceptions and CustomResourceDefinitions.
	Policies []manifest.Document
	Cases    []Case
}

// Case is one request, and what must come of it.
type Case struct {
	Name string
	// Request is an AdmissionReview. Its object gets no defaults, since the other engine's tests add none.
	Request *jsondoc.Value
	// Objects are all the other objects that the cluster has, Namespaces among them.
	Objects []*jsondoc.Value
	// Sources, if set, selects the results of import that the case is about. Check gets only their outcomes.
	Sources func(source string) bool
	// Check returns how a decision differs from the expected one. A failed call fails the case before that.
	Check func(Decision) error
	// Err is set for a case that cannot be run. A case without a Request passes if Err is nil.
	Err error
}

// Decision is what the Backends made of a request.
type Decision = check.Decision

// SelectFiles takes the files that some paths have been expanded to. If a test file of one of the formats is among
// them, it leaves out the other files of the folders, since those are the policies and objects that the tests name.
// It keeps files of admitgate's own cases, so that Run refuses the mixture and none goes unnoticed.
func SelectFiles(names, paths []string, formats []Format) []string {
	isTestFile := func(name string) bool {
		return slices.ContainsFunc(formats, func(f Format) bool {
			return slices.Contains(f.FileNames, filepath.Base(name))
		})
	}
	if !slices.ContainsFunc(names, func(name string) bool { return isTestFile(name) && holdsTest(name, formats) }) {
		return names
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !isTestFile(name) && !slices.Contains(paths, name) && !holdsOwnCase(name)
	})
}

// holdsTest tells an engine's test file from a file of admitgate's own cases that has the same name.
func holdsTest(name string, formats []Format) bool {
	documents, _ := manifest.ReadFile(name, nil) // The caller reads it again, and gets the error.
	return HasTestFile(documents, formats)
}

func holdsOwnCase(name string) bool {
	documents, _ := manifest.ReadFile(name, nil) // A file that no test names may hold anything.
	return slices.ContainsFunc(documents, func(d manifest.Document) bool {
		return d.Object.Get("kind") == nil && cmp.Or(d.Object.Get("manifest"), d.Object.Get("oldManifest")) != nil
	})
}

// HasTestFile reports whether one of the documents is a test in one of the formats.
func HasTestFile(documents []manifest.Document, formats []Format) bool {
	return slices.ContainsFunc(documents, func(d manifest.Document) bool { return formatOf(d, formats) != nil })
}

func formatOf(document manifest.Document, formats []Format) *Format {
	for i, format := range formats {
		if format.Recognizes(document) {
			return &formats[i]
		}
	}
	return nil
}
