// Command small does the work of test/bench/typed on structs of its own, and declares
// its reads and that its answers can be reused. Its params choose one role, so that it
// reads no more than that needs.
package main

import (
	"context"
	"flag"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/admitgate/admitgate/services/sdk"
)

type params struct {
	Role string `json:"role"`
}

type labelled struct {
	Metadata struct {
		Labels map[string]string `json:"labels,omitempty"`
	} `json:"metadata"`
}

type container struct {
	Image string `json:"image"`
}

type images struct {
	Spec struct {
		InitContainers []container `json:"initContainers"`
		Containers     []container `json:"containers"`
	} `json:"spec"`
}

func main() {
	label := flag.String("label", "small=yes", "KEY=VALUE that the mutator sets; the key has no slash")
	wait := flag.Duration("wait", 0, "how long the mutator waits, as for outside data")
	backend := sdk.NewWithParams(func(p params) ([]sdk.Handler, error) {
		pods := sdk.Resource("", "v1", "pods")
		if p.Role == "Validator" {
			return []sdk.Handler{sdk.Validator(pods.DeriveReads(), checkTags)}, nil
		}
		key, value, _ := strings.Cut(*label, "=")
		addLabel := func(_ context.Context, _ *sdk.Request, pod *labelled) (sdk.Verdict, error) {
			time.Sleep(*wait)
			if pod.Metadata.Labels == nil {
				pod.Metadata.Labels = map[string]string{}
			}
			pod.Metadata.Labels[key] = value
			return sdk.Allow(), nil
		}
		return []sdk.Handler{sdk.Defaulter(pods.Reads("/metadata/labels/"+key), addLabel)}, nil
	})
	backend.Streaming = true
	backend.ReuseAnswers = 5 * time.Minute
	backend.Main()
}

func checkTags(_ context.Context, _ *sdk.Request, pod *images) (sdk.Verdict, error) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if _, tag, _ := strings.Cut(path.Base(c.Image), ":"); tag == "" || tag == "latest" {
			return sdk.Forbidden("image %q needs a tag other than latest", c.Image), nil
		}
	}
	return sdk.Allow(), nil
}
