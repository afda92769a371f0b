package dispatch_test

import (
	"strings"
	"testing"

	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func annotatedSecret(t *testing.T) *review.Review {
	r := captured(t, "secret-create")
	r.Object = r.Object.With(review.Annotations, parse(t, []byte(`{"a":"MARKER","b":"","c":"shop"}`)))
	r.OldObject = r.Object
	return r
}

func TestEachBackendSeesOnlyTheAnnotationsThatItIsGranted(t *testing.T) {
	var plain, listed, granted []*backendv1.Request
	decide(t, validate, annotatedSecret(t), fake.New("a", "", fake.Recording(&plain, allow)),
		fake.New("b", "secretAnnotations: [c]", fake.Recording(&listed, allow)),
		fake.New("c", "include: [SecretData]", fake.Recording(&granted, allow)))
	for want, request := range map[string]*backendv1.Request{
		`{"a":"","b":"","c":""}`:           plain[0],
		`{"a":"","b":"","c":"shop"}`:       listed[0],
		`{"a":"MARKER","b":"","c":"shop"}`: granted[0],
	} {
		for _, object := range [][]byte{request.GetObject(), request.GetOldObject()} {
			if got := string(parse(t, object).Get(review.Annotations...).Bytes()); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func TestAPatchNeitherReadsNorLosesAWithheldAnnotation(t *testing.T) {
	for operation, want := range map[string]string{
		`"op":"add","path":"@/d","value":"x"`:                              `{"a":"MARKER","b":"","c":"shop","d":"x"}`,
		`"op":"add","path":"@/c","value":"shop"`:                           `{"a":"MARKER","b":"","c":"shop"}`,
		`"op":"add","path":"@/b","value":"x"`:                              `{"a":"MARKER","b":"x","c":"shop"}`,
		`"op":"remove","path":"@/a"`:                                       `{"b":"","c":"shop"}`,
		`"op":"replace","path":"@","value":{"a":"","d":"x"}`:               `{"a":"MARKER","d":"x"}`,
		`"op":"copy","path":"@/d","from":"@/a"`:                            `{"a":"MARKER","b":"","c":"shop","d":""}`,
		`"op":"remove","path":"@/a"},{"op":"add","path":"@/d","value":""`:  "spec.secretAnnotations does not list",
		`"op":"replace","path":"@","value":{"d":""}`:                       "spec.secretAnnotations does not list",
		`"op":"remove","path":"@/a"},{"op":"add","path":"/x","value":[""]`: "spec.secretAnnotations does not list",
		`"op":"remove","path":"@/a"},{"op":"add","path":"@/c","value":""`:  "spec.secretAnnotations does not list",
		`"op":"move","path":"@/d","from":"@/a"`:                            "spec.secretAnnotations does not list",
		`"op":"move","path":"/metadata/labels","from":"@"`:                 "spec.secretAnnotations does not list",
		`"op":"move","path":"@/d","from":"@/b"`:                            `{"a":"MARKER","c":"shop","d":""}`,
		`"op":"add","path":"@/c","value":"other"`:                          "spec.secretAnnotations does not list",
		`"op":"test","path":"@/a","value":"MARKER"`:                        "the patch does not apply",
	} {
		patch := "[{" + strings.ReplaceAll(operation, "@", "/metadata/annotations") + "}]"
		result := decide(t, mutate, annotatedSecret(t), fake.New("a", "", fake.Patching(patch)))
		got := string(result.Object.Get(review.Annotations...).Bytes())
		if !result.Decision.Allowed() {
			got = result.Decision.Refusal.Message
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", operation, got, want)
		}
	}
}
