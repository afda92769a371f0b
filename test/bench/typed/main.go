// Command typed does the work of test/nativehook through the SDK's typed API.
// For Pods, it adds a label, and refuses an image that is tagged latest or has no tag.
package main

import (
	"context"
	"flag"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/services/sdk"
)

func main() {
	label := flag.String("label", "typed=yes", "KEY=VALUE that the mutator sets")
	more := flag.Int("more-labels", 0, "how many labels KEY-N it sets besides, for a long patch")
	addLabels := func(_ context.Context, _ *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
		key, value, _ := strings.Cut(*label, "=")
		metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
		for i := range *more {
			pod.Labels[key+"-"+strconv.Itoa(i)] = value
		}
		return sdk.Allow(), nil
	}
	pods := sdk.Resource("", "v1", "pods")
	sdk.New(sdk.Defaulter(pods, addLabels), sdk.Validator(pods, checkTags)).Main()
}

func checkTags(_ context.Context, _ *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if _, tag, _ := strings.Cut(path.Base(container.Image), ":"); tag == "" || tag == "latest" {
			return sdk.Forbidden("image %q needs a tag other than latest", container.Image), nil
		}
	}
	return sdk.Allow(), nil
}
