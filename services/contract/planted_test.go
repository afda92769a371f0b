package contract

import (
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/services/contract/internal/obligation"
	"github.com/admitgate/admitgate/services/sdk"
)

// The backends here are written as a user would write them, each with one everyday bug, and once without it.

var (
	namespaces   = sdk.Resource("", "v1", "namespaces").Create()
	onlyPods     = sdk.Resource("", "v1", "pods")
	podsAndDebug = sdk.Resource("", "v1", "pods", "pods/ephemeralcontainers")
	deployments  = sdk.Resource("apps", "v1", "deployments")
	secrets      = sdk.Resource("", "v1", "secrets").Include(sdk.IncludeSecretData)
)

func judging[T any](match sdk.Match, judge func(*T) sdk.Verdict) sdk.Handler {
	return sdk.Validator(match, func(_ context.Context, _ *sdk.Request, object *T) (sdk.Verdict, error) {
		return judge(object), nil
	})
}

func regular(spec *corev1.PodSpec) []corev1.Container { return spec.Containers }

func withInit(spec *corev1.PodSpec) []corev1.Container {
	return slices.Concat(spec.InitContainers, spec.Containers)
}

func all(spec *corev1.PodSpec) []corev1.Container {
	containers := withInit(spec)
	for _, c := range spec.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	return containers
}

func eachOf(containers []corev1.Container, rule func(corev1.Container) sdk.Verdict) sdk.Verdict {
	verdict := sdk.Allow()
	for _, c := range containers {
		verdict = verdict.And(rule(c))
	}
	return verdict
}

func forContainers(
	match sdk.Match, list func(*corev1.PodSpec) []corev1.Container, rule func(corev1.Container) sdk.Verdict,
) sdk.Handler {
	return judging(match, func(pod *corev1.Pod) sdk.Verdict { return eachOf(list(&pod.Spec), rule) })
}

func denyingMutator(match sdk.Match) sdk.Handler {
	return sdk.Defaulter(match, func(_ context.Context, _ *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
		return eachOf(all(&pod.Spec), unprivileged), nil
	})
}

func forTemplates(list func(*corev1.PodSpec) []corev1.Container) sdk.Handler {
	return judging(deployments, func(d *appsv1.Deployment) sdk.Verdict {
		return eachOf(list(&d.Spec.Template.Spec), unprivileged)
	})
}

func denyIf(bad bool, format string, args ...any) sdk.Verdict {
	if bad {
		return sdk.Forbidden(format, args...)
	}
	return sdk.Allow()
}

func unprivileged(c corev1.Container) sdk.Verdict {
	return denyIf(c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged,
		"%s is privileged", c.Name)
}

// ownRegistry denies every sample, so the contract knows no container that passes.
func ownRegistry(c corev1.Container) sdk.Verdict {
	return denyIf(!strings.HasPrefix(c.Image, "corp.example/"), "%s: the image must come from corp.example", c.Name)
}

func warnOfLatest(c corev1.Container) sdk.Verdict {
	if strings.HasSuffix(c.Image, ":latest") {
		return sdk.Allow().WithWarning("%s has no fixed tag", c.Name)
	}
	return sdk.Allow()
}

func limited(c corev1.Container) sdk.Verdict {
	return denyIf(len(c.Resources.Limits) == 0, "%s has no limits", c.Name)
}

func probed(c corev1.Container) sdk.Verdict {
	return denyIf(c.ReadinessProbe == nil, "%s, with the image %s, has no readiness probe", c.Name, c.Image)
}

// telling answers for each value of a Secret that is short.
func telling(match sdk.Match, say func(key string, value []byte) sdk.Verdict) sdk.Handler {
	return judging(match, func(secret *corev1.Secret) sdk.Verdict {
		verdict := sdk.Allow()
		for key, value := range secret.Data {
			if len(value) < 12 {
				verdict = verdict.And(say(key, value))
			}
		}
		return verdict
	})
}

func inFinding(text string) sdk.Verdict {
	return sdk.Allow().WithFinding(sdk.Finding{Rule: "short", Message: text})
}

func writing(match sdk.Match, path, value string) sdk.Handler {
	return sdk.RawMutator(match, func(context.Context, *sdk.Request) (sdk.Verdict, []byte, error) {
		return sdk.Allow(), fmt.Appendf(nil, `[{"op":"add","path":%q,"value":%s}]`, path, value), nil
	})
}

func annotating(value func() string) sdk.Handler {
	return sdk.Defaulter(namespaces.Reads("/metadata/annotations"),
		func(_ context.Context, _ *sdk.Request, n *corev1.Namespace) (sdk.Verdict, error) {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, "seen", value())
			return sdk.Allow(), nil
		})
}

func TestAPlantedBugBreaksItsObligationAloneAndItsTwinNone(t *testing.T) {
	harness.Computes(t)
	t.Parallel()
	tests := newWaitingTests(t)
	defer tests.wait()
	var calls, rare atomic.Int32
	fixed := annotating(func() string { return "yes" })
	byKey := telling(secrets, func(key string, _ []byte) sdk.Verdict { return sdk.Forbidden("%s is too short", key) })
	weak := secrets.Examples(sdk.Example{Outcome: sdk.Denied,
		Manifest: `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"db"},"stringData":{"login":"hunter2"}}`})
	widgets := sdk.Resource("example.com", "v1", "widgets")
	for name, c := range map[string]struct {
		obligation string
		bug, twin  sdk.Handler
	}{
		"no init containers": {"object.containers",
			forContainers(podsAndDebug, regular, unprivileged), forContainers(podsAndDebug, all, unprivileged)},
		"no ephemeral containers": {"object.containers",
			forContainers(podsAndDebug, withInit, unprivileged), forContainers(podsAndDebug, all, unprivileged)},
		"no ephemeral containers in a followed Pod": {"object.containers",
			forContainers(onlyPods, withInit, unprivileged), forContainers(onlyPods, all, unprivileged)},
		"reads by which the gateway does not follow": {"object.containers",
			forContainers(onlyPods.Create().Reads("/spec/containers", "/spec/initContainers"), withInit, unprivileged),
			forContainers(onlyPods.Create().Reads("/spec"), all, unprivileged)},
		"a mutator that denies, without a rule for ephemeral containers": {"object.containers",
			denyingMutator(onlyPods), denyingMutator(podsAndDebug.Create().Update())},
		"no init containers in a template": {"object.containers", forTemplates(regular), forTemplates(withInit)},
		"a registry for containers alone": {"object.containers",
			forContainers(podsAndDebug, regular, ownRegistry), forContainers(podsAndDebug, all, ownRegistry)},
		"a warning for containers alone": {"object.containers",
			forContainers(podsAndDebug, regular, warnOfLatest), forContainers(podsAndDebug, all, warnOfLatest)},
		"init containers left out of the reads": {"reads.complete",
			forContainers(podsAndDebug.Reads("/spec/containers", "/spec/ephemeralContainers"), all, unprivileged),
			forContainers(podsAndDebug.Reads("/spec"), all, unprivileged)},

		"a value in a message": {"verdict.secrets",
			telling(secrets, func(_ string, value []byte) sdk.Verdict {
				return sdk.Forbidden("%s is too short", value)
			}), byKey},
		"an encoded value in a warning": {"verdict.secrets",
			telling(secrets, func(_ string, value []byte) sdk.Verdict {
				return sdk.Allow().WithWarning("short: %s", base64.StdEncoding.EncodeToString(value))
			}), byKey},
		"a value in a finding": {"verdict.secrets",
			telling(secrets, func(_ string, value []byte) sdk.Verdict { return inFinding(string(value)) }),
			telling(secrets, func(key string, _ []byte) sdk.Verdict {
				return inFinding(key + " is as short as a sample")
			})},
		"a value that is on a list": {"verdict.secrets",
			telling(weak, func(_ string, value []byte) sdk.Verdict {
				return denyIf(string(value) == "hunter2", "%s is well known", value)
			}),
			telling(weak, func(key string, value []byte) sdk.Verdict {
				return denyIf(string(value) == "hunter2", "%s is well known", key)
			})},

		"a string for a count": {
			"patch.types", writing(deployments, "/spec/replicas", `"3"`), writing(deployments, "/spec/replicas", `3`),
		},
		"a boolean for a label of a custom resource": {"patch.types",
			writing(widgets, "/metadata/labels", `{"a":true}`), writing(widgets, "/spec/size", `"large"`)},

		"a counter": {"verdict.repeatable", annotating(func() string { return fmt.Sprint(calls.Add(1)) }), fixed},
		"a clock": {"verdict.repeatable", annotating(func() string {
			return time.Now().Format(time.RFC3339)
		}), fixed},
		"one call in fifty": {"verdict.repeatable",
			annotating(func() string { return fmt.Sprint(rare.Add(1)%50 == 0) }), fixed},
	} {
		tests.run(name, func(t *testing.T) {
			options := Options{Timeout: time.Minute}
			wantBroken(t, c.bug, options, c.obligation)
			wantBroken(t, c.twin, options)
		})
	}
}

func TestRulesThatCannotApplyToOtherContainersAreNotBlamed(t *testing.T) {
	harness.Computes(t)
	t.Parallel()
	tests := newWaitingTests(t)
	defer tests.wait()
	withProbe := onlyPods.Examples(sdk.Example{Outcome: sdk.Allowed,
		Manifest: `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":{"containers":[{"name":"a",` +
			`"readinessProbe":{"tcpSocket":{"port":80}}}]}}`})
	for name, handler := range map[string]sdk.Handler{
		"probes":                  forContainers(onlyPods, regular, probed),
		"probes, with an example": forContainers(withProbe, regular, probed),
		"limits":                  forContainers(onlyPods, withInit, limited),
		"a count": judging(onlyPods, func(pod *corev1.Pod) sdk.Verdict {
			return denyIf(len(pod.Spec.Containers) > 1, "too many")
		}),
	} {
		tests.run(name, func(t *testing.T) { wantBroken(t, handler, Options{Timeout: time.Minute}) })
	}
}

// wantBroken runs the whole contract strictly, but for the request of 13 MB, which takes most of a run's CPU.
func wantBroken(t *testing.T, handler sdk.Handler, options Options, want ...string) {
	t.Helper()
	backend := sdk.New(handler)
	backend.Logger = slog.New(slog.DiscardHandler)
	backend.Streaming = true
	options.Strict = true
	obligations := slices.DeleteFunc(obligation.All(), func(o obligation.Declared) bool {
		return o.GetId() == "request.large"
	})
	report, text := run(t, harness.Serve(t, backend).Target(), options, obligations...)
	var broken []string
	for _, r := range report.results {
		if r.broken > 0 {
			broken = append(broken, r.GetId())
		}
	}
	if !slices.Equal(broken, want) || report.Passed() != (len(want) == 0) {
		t.Errorf("broken are %v, want %v:\n%s", broken, want, text)
	}
}
