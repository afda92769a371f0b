package podsecurity

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/services/sdk"
)

// telling are the texts that some check looks for.
var telling = []string{
	"x", "ALL", "windows", "Unconfined", "RuntimeDefault", "Unmasked",
	"container.apparmor.security.beta.kubernetes.io/x", "seccomp.security.alpha.kubernetes.io/pod",
}

// fill sets two thirds of all fields, so it also reaches those that a later Pod has.
func fill(random *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() && strings.HasPrefix(v.Type().PkgPath(), "k8s.io/api/") && random.IntN(3) > 0 {
				fill(random, field)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(random, v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(random, v.Index(0))
	case reflect.String:
		v.SetString(telling[random.IntN(len(telling))])
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case reflect.Int32, reflect.Int64:
		v.SetInt(random.Int64N(2))
	}
}

type sample struct {
	pod      *corev1.Pod
	document *jsondoc.Value
}

// samples are seeded random Pods, and the fixtures of the newest version.
func samples(t *testing.T) (all []sample) {
	var pods []*corev1.Pod
	random := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		pod := &corev1.Pod{}
		pod.Annotations = map[string]string{telling[random.IntN(len(telling))]: "x"}
		pod.Labels = pod.Annotations
		fill(random, reflect.ValueOf(&pod.Spec).Elem())
		pods = append(pods, pod)
	}
	for _, f := range harness.PodFixtures(t) {
		if f.Version == knownUpTo.String() {
			pods = append(pods, f.Pod)
		}
	}
	for _, pod := range pods {
		document, err := jsondoc.Parse(encode(t, pod))
		harness.Check(t, err)
		all = append(all, sample{pod, document})
	}
	return all
}

// differs returns a case in which a check, in some revision, needs more than the pointers.
func differs(t *testing.T, c policy.Check, pointers []string, all []sample) string {
	view, err := reads.Parse(append(slices.Clone(pointers), "/kind"))
	harness.Check(t, err)
	for _, s := range all {
		seen, err := sdk.Decode[corev1.Pod](view.View(s.document))
		harness.Check(t, err)
		for _, revision := range c.Versions {
			got, want := revision.CheckPod(&seen.ObjectMeta, &seen.Spec), revision.CheckPod(&s.pod.ObjectMeta,
				&s.pod.Spec)
			if got != want {
				return fmt.Sprintf("from %s it gives %v on the view, and %v on the Pod", revision.MinimumVersion, got,
					want)
			}
		}
	}
	return ""
}

func TestEachCheckNeedsItsReadsAndNoMore(t *testing.T) {
	harness.Computes(t)
	all := samples(t)
	for _, c := range policy.DefaultChecks() {
		pointers := readsOf(c.ID, c.Versions[len(c.Versions)-1].MinimumVersion)
		if difference := differs(t, c, pointers, all); difference != "" {
			t.Errorf("%s: %s", c.ID, difference)
		}
		for i, pointer := range pointers {
			if differs(t, c, slices.Delete(slices.Clone(pointers), i, i+1), all) == "" {
				t.Errorf("%s: nothing shows that it reads %s", c.ID, pointer)
			}
		}
	}
}

func TestWhatTheLibraryGainsReadsAllThatACheckIsShown(t *testing.T) {
	next := api.MajorMinorVersion(1, knownUpTo.Minor()+1)
	for id, since := range map[policy.CheckID]api.Version{"future": knownUpTo, "privileged": next} {
		gained := policy.Check{
			ID: id, Level: api.LevelBaseline, Versions: []policy.VersionedCheck{{MinimumVersion: since}},
		}
		s := newStandard(api.LevelVersion{Level: api.LevelBaseline, Version: api.LatestVersion()},
			[]policy.Check{gained})
		if got, _ := reads.Normalize(s.reads()); !slices.Equal(got, []string{"/metadata", "/spec"}) {
			t.Errorf("%s: got %v", id, got)
		}
	}
}
