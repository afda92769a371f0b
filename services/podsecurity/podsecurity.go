// Package podsecurity is the bundled backend that holds Pods to a Pod Security Standard.
package podsecurity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/admitgate/admitgate/services/sdk"
)

type params struct {
	Level   api.Level `json:"level"`
	Version string    `json:"version"`
}

// harmless are the subresources that the built-in admission ignores. Only pinned rules send them.
var harmless = []string{"attach", "binding", "eviction", "exec", "log", "portforward", "proxy", "status"}

// New returns the backend.
func New() *sdk.Backend {
	b := sdk.NewWithParams(setup)
	b.DenyOversize = true
	b.Streaming = true
	b.ReuseAnswers = time.Minute
	return b
}

func setup(p params) ([]sdk.Handler, error) {
	if p.Level != api.LevelBaseline && p.Level != api.LevelRestricted {
		return nil, fmt.Errorf("params.level: must be baseline or restricted, not %q", p.Level)
	}
	version, err := api.ParseVersion(p.Version)
	if err != nil {
		return nil, fmt.Errorf("params.version: must be latest or a version such as v1.34, not %q", p.Version)
	}
	v := newValidator(api.LevelVersion{Level: p.Level, Version: version})
	// A later version of a check reads all that an earlier one does, so these also serve an older cluster's latest.
	reads := v.configured.reads()
	pods := sdk.Resource("", "v1", "pods").Examples(podExamples...)
	debugContainers := sdk.Resource("", "v1", "pods/ephemeralcontainers").Update().Examples(debugExample)
	return []sdk.Handler{
		sdk.RawValidator(pods.Reads(reads...), v.validate),
		sdk.RawValidator(debugContainers.Reads(reads...), v.validate),
		sdk.RawValidator(sdk.Undeclared().Reads(reads...), v.validate),
	}, nil
}

// validator judges requests by the standard that the params name.
type validator struct {
	chosen api.LevelVersion
	// configured is the chosen standard. For latest it has the newest checks that the library knows.
	configured *standard
	// ofCluster is the standard that latest meant for the last request, which nearly always fits the next one.
	ofCluster atomic.Pointer[standard]
}

func newValidator(chosen api.LevelVersion) *validator {
	return &validator{chosen: chosen, configured: newStandard(chosen, policy.DefaultChecks())}
}

// standardFor returns the standard for a request. As in the built-in admission, latest is the cluster's version.
func (v *validator) standardFor(request *sdk.Request) (*standard, error) {
	if !v.chosen.Latest() || request.KubernetesVersion == "" {
		return v.configured, nil
	}
	version, err := api.ParseVersion(request.KubernetesVersion)
	if err != nil {
		return nil, fmt.Errorf("the cluster's version %q: %w", request.KubernetesVersion, err)
	}
	s := v.ofCluster.Load()
	if s == nil || s.version != version {
		s = newStandard(api.LevelVersion{Level: v.chosen.Level, Version: version}, policy.DefaultChecks())
		s.name = v.configured.name
		v.ofCluster.Store(s)
	}
	return s, nil
}

func (v *validator) validate(_ context.Context, request *sdk.Request) (sdk.Verdict, error) {
	switch {
	case request.Housekeeping, request.Operation == admissionv1.Delete:
		return sdk.Allow(), nil
	case request.Resource.Group != "" || request.Resource.Resource != "pods":
		return sdk.Verdict{}, errors.New(
			"pod-security judges Pods alone: for workloads, set spec.podTemplates and not spec.rules")
	case slices.Contains(harmless, request.SubResource):
		return sdk.Allow(), nil
	}
	pod, err := sdk.Decode[corev1.Pod](request.Object)
	if err != nil {
		return sdk.Verdict{}, err
	}
	if pod == nil {
		return sdk.Verdict{}, errors.New("the request has no object")
	}
	s, err := v.standardFor(request)
	if err != nil {
		return sdk.Verdict{}, err
	}
	verdict := s.judge(pod)
	if verdict.Allowed() || request.Operation != admissionv1.Update {
		return verdict, nil
	}
	old, err := sdk.Decode[corev1.Pod](request.OldObject)
	if old != nil && !runsSomethingNew(&old.Spec, &pod.Spec) {
		return sdk.Allow(), nil
	}
	return verdict, err
}

// runsSomethingNew is what makes an update significant to the built-in admission.
// The apiserver lets no update change what the checks look at in a running container.
func runsSomethingNew(old, spec *corev1.PodSpec) bool {
	sameImage := func(a, b corev1.Container) bool { return a.Image == b.Image }
	if !slices.EqualFunc(old.Containers, spec.Containers, sameImage) ||
		!slices.EqualFunc(old.InitContainers, spec.InitContainers, sameImage) {
		return true
	}
	images := map[string]string{}
	for _, c := range old.EphemeralContainers {
		images[c.Name] = c.Image
	}
	return slices.ContainsFunc(spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool {
		image, existed := images[c.Name]
		return !existed || image != c.Image
	})
}
