// Command replica is a backend on the SDK whose every reply shows which Pod it
// is for and which process made it, in the audit annotations pod and pid.
package main

import (
	"cmp"
	"context"
	"flag"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/services/sdk"
)

type params struct {
	// Env is the variable that the mutator appends to the first container, with the Pod's name as its value.
	Env string `json:"env"`
	// Refuse starts the names of the Pods that the validator refuses.
	Refuse string `json:"refuse"`
	// RefuseImage is text that the validator refuses in an image. The default is the flag --refuse-image.
	RefuseImage string `json:"refuseImage"`
	// Reads are what it declares, if anything.
	Reads []string `json:"reads"`
	// Label, if set, is what the mutator adds in place of a variable.
	Label string          `json:"label"`
	Delay metav1.Duration `json:"delay"`
	// Find, if set, makes it a validator of Pods and Secrets that only reports, in the audit annotation found,
	// whether the object has this text, and through which gRPC method it came.
	Find string `json:"find"`
}

// These let one replica be of another version than the rest.
var (
	reads = flag.String("reads", "",
		"pointers that it declares besides those of its params, with spaces between them")
	refuseImage = flag.String("refuse-image", "", "text that the validator refuses in an image")
)

func main() {
	backend := sdk.NewWithParams(func(p params) ([]sdk.Handler, error) {
		if p.Find != "" {
			return []sdk.Handler{sdk.RawValidator(sdk.Resource("", "v1", "pods", "secrets"), p.find)}, nil
		}
		pods := sdk.Resource("", "v1", "pods").Reads(p.Reads...).Reads(strings.Fields(*reads)...)
		return []sdk.Handler{sdk.Defaulter(pods, p.mutate), sdk.Validator(pods, p.validate)}, nil
	})
	backend.Streaming = true
	backend.Main()
}

func (p params) mutate(_ context.Context, _ *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
	if p.Label != "" {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, p.Label, pod.Name)
		return p.allow(pod), nil
	}
	first := &pod.Spec.Containers[0]
	first.Env = append(first.Env, corev1.EnvVar{Name: p.Env, Value: pod.Name})
	return p.allow(pod), nil
}

func (p params) validate(_ context.Context, _ *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
	if p.Refuse != "" && strings.HasPrefix(pod.Name, p.Refuse) {
		return sdk.Forbidden("refuses %s.", pod.Name), nil
	}
	refused := cmp.Or(p.RefuseImage, *refuseImage)
	for _, container := range pod.Spec.Containers {
		if refused != "" && strings.Contains(container.Image, refused) {
			return sdk.Forbidden("refuses the image %s", container.Image), nil
		}
	}
	return p.allow(pod), nil
}

func (p params) find(ctx context.Context, request *sdk.Request) (sdk.Verdict, error) {
	method, _ := grpc.Method(ctx)
	found := strconv.FormatBool(strings.Contains(string(request.Object), p.Find))
	return sdk.Allow().WithAuditAnnotation("found", found+" in "+path.Base(method)), nil
}

func (p params) allow(pod *corev1.Pod) sdk.Verdict {
	time.Sleep(p.Delay.Duration)
	return sdk.Allow().WithAuditAnnotation("pod", pod.Name).WithAuditAnnotation("pid", strconv.Itoa(os.Getpid()))
}
