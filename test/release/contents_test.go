//go:build release

// Package release tests the folder that `make release` writes. `make test-release` runs it.
package release

import (
	"debug/buildinfo"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

func shell(dir, script string, env ...string) harness.Command {
	return harness.Command{Path: "bash", Args: []string{"-e", "-o", "pipefail", "-c", script}, Dir: dir, Env: env}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(content)
}

// platforms returns those for which the release has programs, as in "linux-amd64".
func platforms(t *testing.T, f release.Folder) (names []string) {
	t.Helper()
	archives, err := filepath.Glob(f.File("admitgate-VERSION-*.tar.gz"))
	if len(archives) == 0 {
		t.Fatalf("the release has no programs: %v", err)
	}
	for _, archive := range archives {
		names = append(names, strings.TrimSuffix(strings.TrimPrefix(archive, f.File("admitgate-VERSION-")), ".tar.gz"))
	}
	return names
}

func TestTheChecksumsCoverEveryFile(t *testing.T) {
	f := release.CopyFolder(t)
	checked := shell(f.Dir, "sha256sum --check SHA256SUMS", "LC_ALL=C").Run(t).OK(t)
	files, err := os.ReadDir(f.Dir)
	harness.Check(t, err)
	for _, file := range files {
		if file.Name() != "SHA256SUMS" {
			harness.WantText(t, checked, file.Name()+": OK")
		}
	}
}

func TestEachArchiveHoldsTheProgramsOfItsPlatform(t *testing.T) {
	f := release.CopyFolder(t)
	for _, platform := range platforms(t, f) {
		dir := f.Unpack(t, "admitgate-VERSION-"+platform+".tar.gz")
		system, architecture, _ := strings.Cut(platform, "-")
		for _, name := range harness.Programs(t) {
			info, err := buildinfo.ReadFile(filepath.Join(dir, name))
			harness.Check(t, err)
			for key, value := range map[string]string{
				"GOOS": system, "GOARCH": architecture, "CGO_ENABLED": "0", "-trimpath": "true",
			} {
				if !slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value}) {
					t.Errorf("%s for %s lacks %s=%s: %v", name, platform, key, value, info.Settings)
				}
			}
		}
	}
}

func TestTheProgramsAndTheChartsCarryTheVersion(t *testing.T) {
	f := release.CopyFolder(t)
	programs := f.Programs(t)
	for _, name := range harness.Programs(t) {
		harness.WantText(t, shell(programs, "./"+name+" --version").Run(t).OK(t), name+" version "+f.Version+"\n")
	}
	harness.WantText(t, shell(programs, "./kubectl-admitgate --help && ./kubectl_complete-admitgate sta").Run(t).OK(t),
		"kubectl admitgate [command]", "status\t")
	shell(programs, "./admitgate init --lang go project").Run(t).OK(t)
	harness.WantText(t, read(t, programs+"/project/go.mod"), "github.com/admitgate/admitgate v"+f.Version+"\n")
	for _, chart := range []string{"admitgate", "backend"} {
		harness.WantText(t, read(t, filepath.Join(f.Unpack(t, chart+"-VERSION.tgz"), chart, "Chart.yaml")),
			"\nversion: "+f.Version+"\n", "appVersion: "+f.Version+"\n")
	}
}

func TestTheChartsImageIsTheReleasesOwnOrIsRequired(t *testing.T) {
	f := release.CopyFolder(t)
	rendered := harness.Command{
		Path: harness.Tool(t, "HELM"), Args: []string{"template", "admitgate", f.File("admitgate-VERSION.tgz")},
	}.Run(t)
	if repository := os.Getenv("IMAGE_REPOSITORY"); repository != "" {
		harness.WantText(t, rendered.OK(t), repository+":"+f.Version)
	} else {
		harness.WantRefusal(t, rendered, "repository")
	}
}

func TestThePushedImageHoldsTheProgramsOfEachArchitecture(t *testing.T) {
	f, crane := release.CopyFolder(t), harness.Tool(t, "CRANE")
	registry := harness.Command{Path: crane, Args: []string{"registry", "serve", "--address", harness.AnyPort}}.Start(t)
	harness.Eventually(t, func() error { return harness.Lacks(registry.Log.String(), "serving on port", "\n") })
	port := regexp.MustCompile(`serving on port (\d+)`).FindStringSubmatch(registry.Log.String())[1]
	env := []string{"CRANE=" + crane, "IMAGE=127.0.0.1:" + port + "/admitgate:1", "DOCKER_CONFIG=" + t.TempDir()}
	shell(f.Unpack(t, "admitgate-VERSION-image.tar"), `"$CRANE" push . "$IMAGE"`, env...).Run(t).OK(t)

	for _, platform := range platforms(t, f) {
		architecture, isLinux := strings.CutPrefix(platform, "linux-")
		if !isLinux {
			continue
		}
		env := append(env, "PLATFORM=linux/"+architecture, "ROOT="+t.TempDir())
		config := shell(f.Unpack(t, "admitgate-VERSION-"+platform+".tar.gz"), `
			"$CRANE" export --platform "$PLATFORM" "$IMAGE" - | tar -x -C "$ROOT"
			for program in admitgate*; do cmp "$program" "$ROOT/$program"; done
			"$CRANE" config --platform "$PLATFORM" "$IMAGE"`, env...).Run(t).OK(t)
		harness.WantText(t, config, `"architecture":"`+architecture+`"`, `"os":"linux"`, `"User":"65532:65532"`,
			`"Entrypoint":["/admitgate"]`, `"org.opencontainers.image.version":"`+f.Version+`"`)
	}
}

func TestTheSBOMListsEveryLinkedModuleAndBothSDKs(t *testing.T) {
	f := release.CopyFolder(t)
	var sbom struct {
		Packages []struct{ Name, VersionInfo string }
	}
	text := read(t, f.File("admitgate-VERSION.spdx.json"))
	harness.Check(t, json.Unmarshal([]byte(text), &sbom))
	harness.WantText(t, text, "pkg:pypi/admitgate@", "pkg:npm/%40admitgate/sdk@"+f.Version)
	programs := f.Programs(t)
	for _, name := range harness.Programs(t) {
		info, err := buildinfo.ReadFile(filepath.Join(programs, name))
		harness.Check(t, err)
		for _, module := range info.Deps {
			if !slices.Contains(sbom.Packages, struct{ Name, VersionInfo string }{module.Path, module.Version}) {
				t.Errorf("the SBOM lacks %s %s, which %s links", module.Path, module.Version, name)
			}
		}
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, setting := range []string{
		"VERSION=", "VERSION=v1.2.3", "VERSION=1.2", "VERSION=1.02.3", "VERSION=1.2.3+build", "VERSION=1.2.3-nightly",
		"VERSION=../1.2.3", "VERSION=1.2.3 '4'", "VERSION=2.0.0", "PLATFORMS=linux/amd64 windows/amd64",
		"PLATFORMS=darwin/arm64", "PLATFORMS=", "IMAGE_REPOSITORY=admitgate", "IMAGE_REPOSITORY=team/admitgate",
		"IMAGE_REPOSITORY=registry.example.com/admitgate:1",
	} {
		name, _, _ := strings.Cut(setting, "=")
		command := harness.Command{Path: "make", Args: []string{"release", "VERSION=1.2.3", setting}}
		command.Dir = harness.Path(t, ".")
		harness.WantRefusal(t, command.Run(t), "make release: "+name)
	}
}
