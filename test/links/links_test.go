// Package links checks the links between the repository's Markdown files, and the pages that other files name.
package links

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/test/internal/markdown"
)

const root = "../.."

// repository holds the content of each file, by its path from the root.
type repository struct {
	files map[string][]byte
	pages map[string]*markdown.Page
}

func newRepository(files map[string][]byte) *repository {
	r := &repository{files: files, pages: map[string]*markdown.Page{}}
	for name, content := range files {
		if path.Ext(name) == ".md" {
			r.pages[name] = markdown.Parse(content)
		}
	}
	return r
}

// readRepository reads the files that git does not ignore.
func readRepository(t *testing.T) *repository {
	t.Helper()
	names, err := exec.Command("git", "-C", root, "ls-files", "-z", "-co", "--exclude-standard").Output()
	if err != nil {
		t.Fatalf("git cannot list the files: %v", err)
	}
	files := map[string][]byte{}
	for name := range strings.SplitSeq(string(names), "\x00") {
		info, err := os.Stat(path.Join(root, name))
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
			continue // It is deleted but still in the index, or a link to a folder.
		}
		if files[name], err = os.ReadFile(path.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	return newRepository(files)
}

func (r *repository) has(name string) bool {
	for file := range r.files {
		if file == name || strings.HasPrefix(file, name+"/") {
			return true
		}
	}
	return false
}

func (r *repository) checkTarget(name, anchor string) error {
	if !r.has(name) {
		return fmt.Errorf("%s does not exist", name)
	}
	if page := r.pages[name]; anchor != "" && (page == nil || !page.Anchors[anchor]) {
		return fmt.Errorf("%s has no heading #%s", name, anchor)
	}
	return nil
}

func (r *repository) checkLink(from, link string) error {
	target, err := url.Parse(link)
	switch {
	case err != nil || target.IsAbs():
		return err
	case target.Path == "":
		return r.checkTarget(from, target.Fragment)
	}
	return r.checkTarget(path.Join(path.Dir(from), target.Path), target.Fragment)
}

// mention matches a page of the manual in any text, unless it is the end of a longer path or of a URL.
var mention = regexp.MustCompile(`(?:^|[^\w/-]|\\n|ADMITGATE"?/)(docs/[\w-]+\.md)(?:#([\w-]+))?`)

func (r *repository) faults() (faults []string) {
	add := func(file string, err error) {
		if err != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", file, err))
		}
	}
	for name, page := range r.pages {
		for _, link := range page.Links {
			add(name, r.checkLink(name, link))
		}
	}
	for name, content := range r.files {
		if !strings.Contains(string(content), "docs/") || strings.HasPrefix(name, "test/links/") {
			continue
		}
		for _, match := range mention.FindAllStringSubmatch(string(content), -1) {
			add(name, r.checkTarget(match[1], match[2]))
		}
	}
	slices.Sort(faults)
	return slices.Compact(faults)
}

func TestEveryLinkHasItsTarget(t *testing.T) {
	for _, fault := range readRepository(t).faults() {
		t.Error(fault)
	}
}

func TestTheIndexNamesEveryPage(t *testing.T) {
	const index = "docs/README.md"
	r := readRepository(t)
	if r.pages[index] == nil {
		t.Fatalf("%s does not exist", index)
	}
	for name := range r.pages {
		if page, found := strings.CutPrefix(name, "docs/"); found && name != index &&
			!slices.Contains(r.pages[index].Links, page) {
			t.Errorf("%s has no link to %s", index, page)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	got := newRepository(map[string][]byte{
		"docs/a.md": []byte("# The `cel` backend, in Go\n# Twice\n# Twice\n" +
			"[ok](#the-cel-backend-in-go) [ok](#twice-1)\n" +
			"[ok](../cmd) [ok](https://example.com/docs/x.md) `[code](no.md)`\n\n| A |\n|---|\n| [bad](b.md) |\n\n" +
			"[bad](a.md#thrice)\n"),
		"cmd/main.go": []byte("// See docs/a.md#twice, docs/a.md#once and docs/c.md."),
	}).faults()
	want := []string{
		"cmd/main.go: docs/a.md has no heading #once", "cmd/main.go: docs/c.md does not exist",
		"docs/a.md: docs/a.md has no heading #thrice", "docs/a.md: docs/b.md does not exist",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
