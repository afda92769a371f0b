package sdk_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk"
)

type tree struct {
	Children []tree `json:"children"`
}

type shared struct{ Replicas *int }

type ownStruct struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Labels struct {
			Team string `json:"example.com/team,omitempty"`
		} `json:"labels"`
	} `json:"metadata"`
	Spec *struct {
		shared
		Containers []struct {
			Image string          `json:"image"`
			Env   []corev1.EnvVar `json:"env"`
		} `json:"containers"`
		ByName map[string]struct {
			Size int `json:"size"`
		} `json:"byName"`
		Raw     json.RawMessage `json:"raw"`
		Tree    tree            `json:"tree"`
		Present *struct{}       `json:"present"`
		Loose   struct {
			Name string `json:"name,case:ignore"`
		} `json:"loose"`
		Skipped string `json:"-"`
	} `json:"spec"`
}

func TestReadsAreDescribedOnlyWhenAskedFor(t *testing.T) {
	for want, handlers := range map[string][]sdk.Handler{
		`[]`:           {sdk.Validator(pods(), allow[ownStruct])},
		`[""]`:         {sdk.Validator(pods().DeriveReads(), allow[corev1.Pod])},
		`["" "/spec"]`: {sdk.Validator(pods().Reads("/spec"), allow[ownStruct]), answer(sdk.Allow(), nil)},
		`["/a" "/b"]`: {
			sdk.Validator(pods().Reads("/b", "/a/c"), allow[ownStruct]),
			sdk.Validator(pods().Reads("/a"), allow[corev1.Pod]),
		},
		`["/apiVersion" "/kind" "/metadata/labels/example.com~1team" "/spec/Replicas" "/spec/byName/*/size" ` +
			`"/spec/containers/*/env" "/spec/containers/*/image" ` +
			`"/spec/loose" "/spec/present" "/spec/raw" "/spec/tree/children" "/status"]`: {
			sdk.Validator(pods().DeriveReads().Reads("/status"), allow[ownStruct]),
		},
	} {
		description, err := serve(t, sdk.New(handlers...)).Describe(t.Context(), &backendv1.DescribeRequest{})
		harness.Check(t, err)
		if got := fmt.Sprintf("%q", description.GetReads()); got != strings.TrimSpace(want) ||
			description.GetStreaming() {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWrongReadsAreRefused(t *testing.T) {
	for want, handler := range map[string]sdk.Handler{
		"must start with /":   sdk.Validator(pods().Reads("spec"), allow[ownStruct]),
		"no struct to derive": sdk.RawValidator(pods().DeriveReads(), nil),
	} {
		_, err := serve(t, sdk.New(handler)).Describe(t.Context(), &backendv1.DescribeRequest{})
		harness.WantText(t, fmt.Sprint(err), want)
	}
}

func TestNoHandlerRunsOnAViewThatIsTooNarrow(t *testing.T) {
	ran := 0
	c := serve(t, sdk.New(sdk.RawValidator(pods().Reads("/spec/a", "/spec/b"),
		func(context.Context, *sdk.Request) (sdk.Verdict, error) {
			ran++
			return sdk.Allow(), nil
		})))
	for view, suffices := range map[string]bool{
		"/spec/a /spec/b": true, "/spec": true, "/spec/a": false, "spec": false,
	} {
		request := podRequest(t, "{}")
		request.View = strings.Fields(view)
		response, err := c.Validate(t.Context(), &backendv1.ValidateRequest{Request: request})
		harness.Check(t, err)
		if v := response.GetVerdict(); (v.GetAllow() != nil) != suffices ||
			!slices.Equal(v.GetReads(), []string{"/spec/a", "/spec/b"}) {
			t.Errorf("%s: got %v", view, v)
		}
	}
	if ran != 2 {
		t.Errorf("the handler ran %d times", ran)
	}
}

type imaged struct {
	Image string `json:"image,omitempty"`
}

type imagedPod struct {
	Spec struct {
		Containers []imaged `json:"containers"`
	} `json:"spec"`
}

func TestAnEditThatAViewCannotCarryAsksForTheWholeObject(t *testing.T) {
	for want, edit := range map[string]func(*imagedPod){
		`[{"op":"replace","path":"/spec/containers/0/image","value":"b"}]`: func(pod *imagedPod) {
			pod.Spec.Containers[0].Image = "b"
		},
		`[{"op":"add","path":"/spec/containers/1","value":{"image":"b"}}]`: func(pod *imagedPod) {
			pod.Spec.Containers = append(pod.Spec.Containers, imaged{"b"})
		},
		"": func(pod *imagedPod) { pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, imaged{"b"}) },
	} {
		request := podRequest(t, `{"spec":{"containers":[{"image":"a"}]}}`)
		request.View = []string{"/spec/containers/*/image"}
		response, err := serve(t, sdk.New(editing(pods().DeriveReads(), edit))).Mutate(t.Context(),
			&backendv1.MutateRequest{Request: request})
		harness.Check(t, err)
		if asksForAll := slices.Equal(response.GetVerdict().GetReads(),
			[]string{""}); string(response.GetPatch()) != want || asksForAll != (want == "") {
			t.Errorf("got %v, want %s", response, want)
		}
	}
}

func TestItemsThatLookAlikeThroughASmallStructKeepTheirOtherFields(t *testing.T) {
	request := podRequest(t,
		`{"spec":{"containers":[{"name":"x","image":"a"},{"name":"y","image":"b"},{"name":"z","image":"a"}]}}`)
	response, err := serve(t, sdk.New(editing(pods(), func(pod *imagedPod) {
		pod.Spec.Containers[0].Image = "b"
		pod.Spec.Containers[1].Image = "c"
	}))).Mutate(t.Context(), &backendv1.MutateRequest{Request: request})
	harness.Check(t, err)
	const want = `[{"op":"replace","path":"/spec/containers/0/image","value":"b"},{"op":"replace",` +
		`"path":"/spec/containers/1/image","value":"c"}]`
	if string(response.GetPatch()) != want {
		t.Errorf("got %s", response.GetPatch())
	}
}

func TestFindingsAreCompleteOnlyIfEveryDenialSaysSoAndNothingFailed(t *testing.T) {
	partial := sdk.Forbidden("no").WithFinding(sdk.Finding{Rule: "a"})
	complete := answer(partial.WithFindingsComplete(), nil)
	broken := answer(sdk.Verdict{},
		fmt.Errorf("wrapped: %w", &sdk.RuleError{Rule: "b", Err: errors.New("quotes the object")}))
	for name, c := range map[string]struct {
		handlers []sdk.Handler
		complete bool
		failed   []string
	}{
		"beside an allow":  {[]sdk.Handler{complete, answer(sdk.Allow(), nil)}, true, nil},
		"beside a partial": {[]sdk.Handler{complete, answer(partial, nil)}, false, nil},
		"without findings": {[]sdk.Handler{answer(sdk.Forbidden("no").WithFindingsComplete(), nil)}, false, nil},
		"beside a failure": {[]sdk.Handler{complete, broken}, false, []string{"b"}},
		"a failure alone":  {[]sdk.Handler{broken}, false, []string{"b"}},
	} {
		response, err := serve(t, sdk.New(c.handlers...)).Validate(t.Context(),
			&backendv1.ValidateRequest{Request: podRequest(t, "{}")})
		failed := slices.Concat(response.GetVerdict().GetFailedRules(), reply.FailedRules(err))
		if response.GetVerdict().GetFindingsComplete() != c.complete || !slices.Equal(failed, c.failed) {
			t.Errorf("%s: got %v, %v", name, response, err)
		}
	}
}

// On the view this patch comes to a change of the image alone, but it is meant to drop the rest of the item.
func TestARawPatchBeyondTheViewAsksForTheWholeObject(t *testing.T) {
	c := serve(t, sdk.New(sdk.RawMutator(pods().Reads("/spec/containers/*/image"),
		func(context.Context, *sdk.Request) (sdk.Verdict, []byte, error) {
			return sdk.Allow(), []byte(`[{"op":"replace","path":"/spec/containers/0","value":{"image":"b"}}]`), nil
		})))
	request := podRequest(t, `{"spec":{"containers":[{"image":"a"}]}}`)
	request.View = []string{"/spec/containers/*/image"}
	response, err := c.Mutate(t.Context(), &backendv1.MutateRequest{Request: request})
	harness.Check(t, err)
	if !slices.Equal(response.GetVerdict().GetReads(), []string{""}) {
		t.Errorf("got %v", response)
	}
}
