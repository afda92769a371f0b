// This backend refuses a Pod with an image from outside one registry, and labels a new Pod that has no team.
package main

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/admitgate/admitgate/services/sdk"
)

// params is the Backend's spec.params.
type params struct {
	Registry string `json:"registry"`
}

func main() {
	sdk.NewWithParams(setup).Main()
}

func setup(p params) ([]sdk.Handler, error) {
	// Without the slash, registry.example.com.example.org would pass.
	if !strings.HasSuffix(p.Registry, "/") {
		return nil, errors.New("params.registry: must end with a slash")
	}
	return []sdk.Handler{
		sdk.Defaulter(sdk.Resource("", "v1", "pods"), addTeam),
		// The gateway also shows this validator the Pod when kubectl debug adds a container.
		sdk.Validator(sdk.Resource("", "v1", "pods"), p.checkImages),
	}, nil
}

func addTeam(_ context.Context, _ *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
	if !metav1.HasLabel(pod.ObjectMeta, "team") {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, "team", "unassigned")
	}
	return sdk.Allow(), nil
}

func (p params) checkImages(_ context.Context, request *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
	// Or a Pod from before the rule could never be deleted.
	if request.Housekeeping {
		return sdk.Allow(), nil
	}
	var faults field.ErrorList
	check := func(list string, i int, image string) {
		if !strings.HasPrefix(image, p.Registry) {
			path := field.NewPath("spec", list).Index(i).Child("image")
			faults = append(faults, field.Forbidden(path, "must come from "+p.Registry))
		}
	}
	for i, container := range pod.Spec.InitContainers {
		check("initContainers", i, container.Image)
	}
	for i, container := range pod.Spec.Containers {
		check("containers", i, container.Image)
	}
	for i, container := range pod.Spec.EphemeralContainers {
		check("ephemeralContainers", i, container.Image)
	}
	return sdk.InvalidIfAny(faults...), nil
}
