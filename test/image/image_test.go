// Package image tests what `make image` builds.
package image

import (
	"crypto/x509"
	"debug/elf"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestEntryPointRuns(t *testing.T) {
	crane, dir, root := harness.Tool(t, "CRANE"), t.TempDir(), t.TempDir()
	file := filepath.Join(dir, "image.tar")
	// With the flags of `make test`, Go finds these copies up to date, so it neither compiles nor links them again.
	programs, built := harness.Programs(t), t.TempDir()
	for _, name := range programs {
		harness.Command{Path: "cp", Args: []string{harness.Binary(t, "cmd/"+name), built}}.Run(t).OK(t)
	}
	build, push, _ := strings.Cut(harness.CodeBlocks(t, "docs/install.md", "sh")[0], "\n")
	harness.Command{Path: "sh", Dir: harness.Path(t, "."), Args: []string{
		"-c", `GOFLAGS="$(go env GOFLAGS) -ldflags=-w" ` + build + ` "$@"`, "sh",
		"CRANE=" + crane, "IMAGE=example.test/admitgate:1", "IMAGE_FILE=" + file, "IMAGE_PROGRAMS=" + built,
	}}.Run(t).OK(t)
	wantPushToWork(t, crane, strings.Replace(push, " bin/admitgate-image.tar ", " "+file+" ", 1))

	read := func(name string, into any) {
		text := harness.Command{Path: "tar", Args: []string{"-xOf", file, name}}.Run(t).OK(t)
		harness.Check(t, json.Unmarshal([]byte(text), into))
	}
	var manifest [1]struct {
		Config   string
		RepoTags []string
	}
	var image struct {
		OS, Architecture string
		Config           struct {
			User       string
			Entrypoint []string
		}
	}
	read("manifest.json", &manifest)
	read(manifest[0].Config, &image)
	if image.OS != "linux" || image.Architecture != runtime.GOARCH || image.Config.User != "65532:65532" ||
		!slices.Equal(image.Config.Entrypoint, []string{"/admitgate"}) ||
		!slices.Equal(manifest[0].RepoTags, []string{"example.test/admitgate:1"}) {
		t.Fatalf("got %+v %+v", manifest, image)
	}

	harness.Command{
		Path: "bash", Args: []string{
			"-o", "pipefail", "-c", `"$0" export - - <"$1" | tar -xp -C "$2"`, crane, file, root,
		},
	}.Run(t).OK(t)
	for _, name := range programs {
		program, err := elf.Open(filepath.Join(root, name))
		harness.Check(t, err)
		info, err := os.Stat(filepath.Join(root, name))
		harness.Check(t, err)
		if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) ||
			info.Mode().Perm() != 0o755 {
			t.Errorf("%s needs a dynamic loader, or has the mode %v", name, info.Mode())
		}
		harness.Check(t, program.Close())
	}
	roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
	if err != nil || !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Errorf("no public CAs: %v", err)
	}
	if runtime.GOOS != "linux" {
		return
	}

	b := harness.StartBackend(t, harness.Command{
		Path: filepath.Join(root, "admitgate-backend"), Args: []string{"env-injector", "--plaintext"},
	})
	backends := harness.WriteFile(t, filepath.Join(dir, "backends.yaml"),
		b.Manifest("env", "params: {env: [{name: A, value: b}]}"))
	harness.Command{Path: filepath.Join(root, image.Config.Entrypoint[0]), Env: []string{"KUBERNETES_SERVICE_HOST="},
		Args: []string{
			"serve", "--backends", backends, "--cert-dir", harness.NewCA(t).Issue(t, dir),
			"--listen", harness.AnyPort, "--metrics-listen", harness.AnyPort, "--api-listen", harness.AnyPort,
		}}.Start(t).WaitLog(t, "backend described")
}

// wantPushToWork runs the manual's command against a registry on loopback.
func wantPushToWork(t *testing.T, crane, push string) {
	const documentedCrane, documentedRegistry = ".tools/crane-*/bin/crane", "registry.example.com"
	harness.WantText(t, push, documentedCrane, documentedRegistry)
	env := []string{"DOCKER_CONFIG=" + t.TempDir()} // It needs none of the user's credentials.
	server := harness.Command{Path: crane, Args: []string{"registry", "serve", "--address", harness.AnyPort}}.Start(t)
	var registry string
	harness.Eventually(t, func() error {
		port := regexp.MustCompile(`serving on port (\d+)\n`).FindStringSubmatch(server.Log.String())
		if port == nil {
			return errors.New("the registry does not listen")
		}
		registry = "127.0.0.1:" + port[1]
		return nil
	})
	push = strings.NewReplacer(documentedCrane, crane, documentedRegistry, registry).Replace(push)
	harness.Command{Path: "sh", Args: []string{"-c", push}, Env: env}.Run(t).OK(t)
	harness.Command{Path: crane, Args: []string{"digest", registry + "/admitgate:v1"}, Env: env}.Run(t).OK(t)
}
