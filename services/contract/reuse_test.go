package contract

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk"
)

func TestABackendThatPromisesReuseAndAnswersDifferentlyIsCaught(t *testing.T) {
	harness.Computes(t)
	labels := onlyPods.Create().Reads("/metadata/labels")
	by := func(match sdk.Match, judge func(*sdk.Request, *corev1.Pod) sdk.Verdict) sdk.Handler {
		return sdk.Validator(match, func(_ context.Context, r *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
			return judge(r, pod), nil
		})
	}
	naming := func(_ *sdk.Request, pod *corev1.Pod) sdk.Verdict { return sdk.Forbidden("%s has no team", pod.Name) }
	var seen sync.Map
	for name, c := range map[string]struct {
		handler sdk.Handler
		// shownBy is the request that shows the fault, or "" for a backend that has none.
		shownBy string
	}{
		"a denial that the SDK adds the name to": {by(labels, func(*sdk.Request, *corev1.Pod) sdk.Verdict {
			return sdk.Invalid(field.Required(field.NewPath("metadata", "labels"), "team"))
		}), ""},
		"a name that is declared": {by(labels.Reads("/metadata/name"), naming), ""},
		"the whole object":        {by(onlyPods.Create(), naming), ""},

		"a name that is not declared": {by(labels, naming), ", anonymous;"},
		"a length of a name": {by(labels, func(r *sdk.Request, _ *corev1.Pod) sdk.Verdict {
			return denyIf(len(r.Name) > 10, "the name is too long")
		}), "with another name"},
		"a check that needs a user": {by(labels, func(r *sdk.Request, _ *corev1.Pod) sdk.Verdict {
			return denyIf(r.UserInfo.Username != "", "only controllers create Pods")
		}), ", anonymous;"},
		"an exemption for administrators": {by(labels, func(r *sdk.Request, _ *corev1.Pod) sdk.Verdict {
			return denyIf(!slices.Contains(r.UserInfo.Groups, "system:masters"), "no team")
		}), "by the user kubernetes-admin"},
		"an exemption for controllers": {by(labels, func(r *sdk.Request, _ *corev1.Pod) sdk.Verdict {
			return denyIf(!strings.HasPrefix(r.UserInfo.Username, "system:serviceaccount:kube-system:"), "no team")
		}), "by the user system:serviceaccount"},
		"an exemption for a field manager": {by(labels, func(r *sdk.Request, _ *corev1.Pod) sdk.Verdict {
			return denyIf(!strings.Contains(string(r.Options), "helm"), "no team")
		}), "with other options"},
		"the object's uid": {by(labels, func(_ *sdk.Request, pod *corev1.Pod) sdk.Verdict {
			return denyIf(pod.UID != "", "a client must not set the uid")
		}), "with other uids"},
		"one warning for each request": {by(labels, func(r *sdk.Request, _ *corev1.Pod) sdk.Verdict {
			if _, again := seen.LoadOrStore(r.UID, true); again && r.Anonymous {
				return sdk.Allow()
			}
			return sdk.Allow().WithWarning("no team")
		}), "a second time"},
		"a patch with the user": {sdk.Defaulter(labels,
			func(_ context.Context, r *sdk.Request, pod *corev1.Pod) (sdk.Verdict, error) {
				metav1.SetMetaDataLabel(&pod.ObjectMeta, "creator", r.UserInfo.Username)
				return sdk.Allow(), nil
			}), ", anonymous;"},
	} {
		t.Run(name, func(t *testing.T) {
			backend := sdk.New(c.handler)
			backend.Logger = slog.New(slog.DiscardHandler)
			backend.ReuseAnswers = time.Minute
			report, text := run(t, harness.Serve(t, backend).Target(), Options{Timeout: time.Minute},
				named("reuse.same"), named("reuse.confirmed"))
			if c.shownBy != "" {
				wantText(t, text, "FAILED reuse.same", c.shownBy, "1 passed, 1 failed")
			} else if report.count(passed) != 2 {
				t.Error(text)
			}
		})
	}
}

func TestABackendMustNotConfirmReuseThatItDoesNotDescribe(t *testing.T) {
	address := serve(t, described(func(d *backendv1.DescribeResponse) { d.ReuseMillis = 0 }))
	_, text := run(t, address, Options{Timeout: time.Minute}, named("reuse.confirmed"))
	wantText(t, text, "FAILED reuse.confirmed", "has no reuse_millis")
}
