// Package envinjector is the bundled backend that adds environment variables to workloads.
package envinjector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/admitgate/admitgate/services/sdk"
)

type params struct {
	Env        []corev1.EnvVar `json:"env"`
	Containers []string        `json:"containers"`
}

var reads = []string{
	"/spec/template/spec/containers/*/name", "/spec/template/spec/containers/*/env",
	"/spec/template/spec/initContainers/*/name", "/spec/template/spec/initContainers/*/env",
}

// New returns the backend.
func New() *sdk.Backend {
	b := sdk.NewWithParams(func(p params) ([]sdk.Handler, error) {
		if err := p.validate(); err != nil {
			return nil, err
		}
		return []sdk.Handler{
			injector(p, apps("deployments").Examples(p.example()), func(d *appsv1.Deployment) *corev1.PodSpec {
				return &d.Spec.Template.Spec
			}),
			injector(p, apps("statefulsets"), func(s *appsv1.StatefulSet) *corev1.PodSpec {
				return &s.Spec.Template.Spec
			}),
			injector(p, apps("daemonsets"), func(d *appsv1.DaemonSet) *corev1.PodSpec { return &d.Spec.Template.Spec }),
			sdk.RawMutator(sdk.Undeclared().Reads(reads...), leaveAlone),
		}, nil
	})
	b.DenyOversize = true
	b.Streaming = true
	b.ReuseAnswers = time.Minute
	return b
}

func apps(resource string) sdk.Match { return sdk.Resource("apps", "v1", resource).Reads(reads...) }

func (p params) example() sdk.Example {
	container := "app"
	outcome := sdk.Patched
	if len(p.Containers) > 0 {
		container = p.Containers[0]
	}
	if len(p.Env) == 0 {
		outcome = sdk.Allowed
	}
	return sdk.Example{Name: "adds the variables to a container without any", Outcome: outcome, Manifest: fmt.Sprintf(
		`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},`+
			`"spec":{"template":{"spec":{"containers":[{"name":%q}]}}}}`, container)}
}

// validate catches here what would make the apiserver refuse every workload.
func (p params) validate() error {
	if p.Env == nil {
		return errors.New("params.env: is required")
	}
	for i, variable := range p.Env {
		switch faults := validation.IsRelaxedEnvVarName(variable.Name); {
		case len(faults) > 0:
			return fmt.Errorf("params.env[%d].name: %s", i, strings.Join(faults, "; "))
		case defines(p.Env[:i], variable.Name):
			return fmt.Errorf("params.env[%d].name: %q is given twice", i, variable.Name)
		case variable.ValueFrom != nil && variable.Value != "":
			return fmt.Errorf("params.env[%d]: has both value and valueFrom", i)
		case variable.ValueFrom != nil && *variable.ValueFrom == corev1.EnvVarSource{}:
			return fmt.Errorf("params.env[%d].valueFrom: names no source", i)
		}
	}
	for i, name := range p.Containers {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("params.containers[%d]: %q is not a container name", i, name)
		}
	}
	return nil
}

func injector[T any](p params, match sdk.Match, podSpec func(*T) *corev1.PodSpec) sdk.Handler {
	return sdk.Defaulter(match, func(_ context.Context, _ *sdk.Request, workload *T) (sdk.Verdict, error) {
		spec := podSpec(workload)
		p.inject(spec.InitContainers)
		p.inject(spec.Containers)
		return sdk.Allow(), nil
	})
}

func (p params) inject(containers []corev1.Container) {
	for i := range containers {
		container := &containers[i]
		if len(p.Containers) > 0 && !slices.Contains(p.Containers, container.Name) {
			continue
		}
		for _, variable := range p.Env {
			if !defines(container.Env, variable.Name) {
				container.Env = append(container.Env, variable)
			}
		}
	}
}

func defines(env []corev1.EnvVar, name string) bool {
	return slices.ContainsFunc(env, func(variable corev1.EnvVar) bool { return variable.Name == name })
}

// leaveAlone answers what pinned rules send beyond the three workloads. Rules
// that are too wide should show, but block no write.
func leaveAlone(context.Context, *sdk.Request) (sdk.Verdict, []byte, error) {
	const warning = "nothing injected: only the creation and update of Deployments, StatefulSets and DaemonSets " +
		"is handled"
	return sdk.Allow().WithWarning(warning), nil, nil
}
