// Command replica is a backend on the SDK whose every reply shows which Pod it
// is for and which process made it, in the audit annotations pod and pid.
package main

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/services/sdk"
)

type params struct {
	// Env is the variable that the mutator appends to the first container, with the Pod's name as its value.
	Env string `json:"env"`
	// Refuse starts the names of the Pods that the validator refuses.
	Refuse string          `json:"refuse"`
	Delay  metav1.Duration `json:"delay"`
}

func main() {
	sdk.NewWithParams(func(p params) ([]sdk.Handler, error) {
		pods := sdk.Resource("", "v1", "pods")
		return []sdk.Handler{sdk.Defaulter(pods, p.mutate), sdk.Validator(pods, p.validate)}, nil
	}).Main()
}

func (p params) mutate(_ context.Context, _ *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
	first := &pod.Spec.Containers[0]
	first.Env = append(first.Env, corev1.EnvVar{Name: p.Env, Value: pod.Name})
	return p.allow(pod), nil
}

func (p params) validate(_ context.Context, _ *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
	if p.Refuse != "" && strings.HasPrefix(pod.Name, p.Refuse) {
		return sdk.Forbidden("refuses %s.", pod.Name), nil
	}
	return p.allow(pod), nil
}

func (p params) allow(pod *corev1.Pod) sdk.Verdict {
	time.Sleep(p.Delay.Duration)
	return sdk.Allow().WithAuditAnnotation("pod", pod.Name).WithAuditAnnotation("pid", strconv.Itoa(os.Getpid()))
}
