package scaffold

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEachProjectIsWholeAndNamedAfterItsFolder(t *testing.T) {
	for language := range folders {
		dir := filepath.Join(t.TempDir(), "new", "Image Policy")
		paths, err := Write(dir, language, Origin{})
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{
			"README.md", "Containerfile", "backend.yaml", "cases.yaml", "values.yaml", ".gitignore",
		} {
			if !slices.Contains(paths, filepath.Join(dir, name)) {
				t.Errorf("%s lacks %s", language, name)
			}
		}
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil || strings.Contains(string(content), placeholder) || strings.HasSuffix(path, ".tmpl") {
				t.Errorf("%s is still a template, or cannot be read: %v", path, err)
			}
			if filepath.Base(path) == "README.md" && !strings.Contains(string(content), "\nadmitgate test ") {
				t.Errorf("%s lacks the step admitgate test", path)
			}
			if filepath.Base(path) == "backend.yaml" && !strings.Contains(string(content), `name: "image-policy"`) {
				t.Errorf("%s has the wrong name:\n%s", path, content)
			}
		}
	}
}

func TestAProjectIsPinnedToTheProgramsVersion(t *testing.T) {
	release := Origin{Release: "1.2.3", Module: "v1.2.3"}
	for _, test := range []struct {
		origin               Origin
		language, file, want string
	}{
		{release, "go", "go.mod", "\n\nrequire github.com/admitgate/admitgate v1.2.3\n"},
		{release, "go", "README.md", `"$ADMITGATE"/backend-1.2.3.tgz`},
		{release, "python", "requirements.txt", "./admitgate-1.2.3-py3-none-any.whl\n"},
		{release, "node", "package.json", `"file:admitgate-sdk-1.2.3.tgz"`},
		{Origin{Release: "1.2.3-alpha.4"}, "python", "requirements.txt", "admitgate-1.2.3a4-"},
		{Origin{Release: "1.2.3-beta.4"}, "python", "requirements.txt", "admitgate-1.2.3b4-"},
		{Origin{Release: "1.2.3-rc.4"}, "python", "requirements.txt", "admitgate-1.2.3rc4-"},
		{release, "python", "README.md", "is the folder of admitgate's release 1.2.3.\n"},
		{release, "go", "README.md", "```sh\ngo mod tidy\n"},
		{Origin{}, "go", "README.md", "```sh\ngo get github.com/admitgate/admitgate@latest\ngo mod tidy\n"},
		{Origin{}, "python", "README.md", `cp "$ADMITGATE"/bin/admitgate-0.1.0-py3-none-any.whl .`},
	} {
		dir := t.TempDir()
		if _, err := Write(dir, test.language, test.origin); err != nil {
			t.Fatal(err)
		}
		content, err := os.ReadFile(filepath.Join(dir, test.file))
		if err != nil || !strings.Contains(string(content), test.want) {
			t.Errorf("%s of %+v lacks %q: %v\n%s", test.file, test.origin, test.want, err, content)
		}
	}
}

func TestNothingIsWrittenIfAnythingIsInTheWay(t *testing.T) {
	for name, block := range map[string]func(dir string) error{
		"a file":              func(dir string) error { return os.WriteFile(dir+"/values.yaml", nil, 0o600) },
		"a dangling link":     func(dir string) error { return os.Symlink(dir+"/absent", dir+"/values.yaml") },
		"a file for a folder": func(dir string) error { return os.WriteFile(dir+"/src", nil, 0o600) },
	} {
		dir := t.TempDir()
		if err := block(dir); err != nil {
			t.Fatal(err)
		}
		_, err := Write(dir, "node", Origin{})
		entries, _ := os.ReadDir(dir)
		if err == nil || len(entries) != 1 {
			t.Errorf("with %s in the way: the error is %v, and the folder holds %v", name, err, entries)
		}
	}
}

func TestAProjectNameIsADNSLabel(t *testing.T) {
	for folder, want := range map[string]string{
		"2nd_Try.": "nd-try", "/": placeholder, strings.Repeat("a", 52) + "-b": strings.Repeat("a", 52),
	} {
		if got := projectName(folder); got != want {
			t.Errorf("%q gives %q, want %q", folder, got, want)
		}
	}
}
