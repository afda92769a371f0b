package cel

import (
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestContainersAndImages(t *testing.T) {
	const pod = `{"spec":{"ephemeralContainers":[{"name":"e"}],"initContainers":[{"name":"i"}],
		"containers":[{"name":"a"},{"name":"b"}],"template":{"spec":{"containers":[{"name":"t"}]}}},"n":1}`
	digest := "sha256:" + strings.Repeat("0", 64)
	parts := func(reference string) string {
		return "[image('" + reference + "')].map(i, [i.registry(), i.repository(), i.tag(), i.digest()].join(' '))[0]"
	}
	for expression, want := range map[string]string{
		"allContainers(object).map(c, c.name).join()":                          "abie",
		"allContainers(object.spec.template).map(c, c.name).join()":            "t",
		"allContainers(object.spec)[0].name":                                   "needs a Pod or a Pod template",
		"allContainers(oldObject)[0].name":                                     "needs a Pod or a Pod template",
		parts("nginx"):                                                         "docker.io library/nginx latest ",
		parts("index.docker.io/team/app:1"):                                    "docker.io team/app 1 ",
		parts("localhost/app"):                                                 "localhost app latest ",
		parts("registry.example.com:5000/a/b"):                                 "registry.example.com:5000 a/b latest ",
		parts("a.io/b@" + digest):                                              "a.io b  " + digest,
		parts("a.io/b:latest@" + digest):                                       "a.io b latest " + digest,
		parts("a.io/B"):                                                        `"a.io/B" is not an image reference`,
		"image(object.n).tag()":                                                "no such overload",
		"image('a:1@" + digest + "').identifier() + image('a:1').identifier()": digest + "1",
		"string(isImage('a b') || image('a').containsDigest())":                "false",
		"string(image('a') == image('docker.io/library/a:latest'))":            "true",
	} {
		e, err := mustCompiler(t).compile(expression, celgo.StringType)
		harness.Check(t, err)
		got, err := evaluateAs[string](t.Context(), e, inputOf([]byte(pod)))
		if err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v, want %q", expression, got, err, want)
		}
	}
	got := strings.Join(usageOf(t, "allContainers(object).all(c, image(c.image).tag() != 'latest')").Reads(), " ")
	if got != "/spec/containers/*/image /spec/ephemeralContainers/*/image /spec/initContainers/*/image" {
		t.Errorf("it reads %s", got)
	}
}
