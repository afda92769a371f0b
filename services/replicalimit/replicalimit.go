// Package replicalimit is the bundled backend that caps a workload's replicas by an annotation.
package replicalimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/admitgate/admitgate/services/sdk"
)

const scalePath = ".spec.replicas"

type params struct {
	Annotation   string `json:"annotation"`
	ReplicasPath string `json:"replicasPath"`
}

// New returns the backend.
func New() *sdk.Backend {
	b := sdk.NewWithParams(func(p params) ([]sdk.Handler, error) {
		p.Annotation = cmp.Or(p.Annotation, "admitgate.io/max-replicas")
		p.ReplicasPath = cmp.Or(p.ReplicasPath, scalePath)
		if faults := validation.IsQualifiedName(strings.ToLower(p.Annotation)); len(faults) > 0 {
			return nil, fmt.Errorf("params.annotation: %s", strings.Join(faults, "; "))
		}
		if !strings.HasPrefix(p.ReplicasPath, ".spec.") {
			return nil, fmt.Errorf("params.replicasPath: must be a path such as %s", scalePath)
		}
		reads := []string{p.limitPointer(), replicasPointer(p.ReplicasPath), replicasPointer(scalePath)}
		// Not ReplicaSets: they get their Deployment's annotations, and a lowered limit would stall its rollouts.
		return []sdk.Handler{
			sdk.RawValidator(sdk.Resource("apps", "v1", "deployments", "statefulsets").Reads(reads...), p.validate),
			sdk.RawValidator(sdk.Resource("apps", "v1", "deployments/scale", "statefulsets/scale").
				Update().Include(sdk.IncludeParent).Reads(reads...).
				Examples(p.scaleTo(5, sdk.Allowed), p.scaleTo(6, sdk.Denied)), p.validate),
			sdk.RawValidator(sdk.Undeclared().Reads(reads...), p.validate),
		}, nil
	})
	b.DenyOversize = true
	b.Streaming = true
	b.ReuseAnswers = time.Minute
	return b
}

var escapeSegment = strings.NewReplacer("~", "~0", "/", "~1").Replace

func (p params) limitPointer() string { return "/metadata/annotations/" + escapeSegment(p.Annotation) }

func replicasPointer(path string) string { return strings.ReplaceAll(escapeSegment(path), ".", "/") }

// scaleTo is the example of scaling a Deployment whose limit is 5.
func (p params) scaleTo(replicas int, outcome sdk.Outcome) sdk.Example {
	const scale = `{"apiVersion":"autoscaling/v1","kind":"Scale","metadata":{"name":"web","namespace":"default"},` +
		`"spec":{"replicas":%d}}`
	return sdk.Example{
		Name:    fmt.Sprintf("scaling to %d under a limit of 5", replicas),
		Outcome: outcome,
		Parent: fmt.Sprintf(`{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{"name":"web",`+
			`"annotations":{%q:"5"}}}`, p.Annotation),
		Manifest: fmt.Sprintf(
			`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"UPDATE",`+
				`"kind":{"group":"autoscaling","version":"v1","kind":"Scale"},`+
				`"resource":{"group":"apps","version":"v1","resource":"deployments"},`+
				`"subResource":"scale","name":"web","namespace":"default","object":`+scale+`,"oldObject":`+scale+`}}`,
			replicas, 1),
	}
}

// state is what matters of an object or a Scale.
type state struct {
	replicas int64
	limit    string
	limited  bool
}

func (p params) validate(_ context.Context, request *sdk.Request) (sdk.Verdict, error) {
	scale := request.SubResource == "scale"
	if request.Housekeeping || request.Operation == admissionv1.Delete || request.SubResource != "" && !scale {
		return sdk.Allow(), nil
	}
	path := p.ReplicasPath
	if scale {
		path = scalePath
	}
	before, errBefore := p.read(request.OldObject, path)
	after, errAfter := p.read(request.Object, path)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return sdk.Verdict{}, err
	}
	if scale {
		parent, err := p.read(request.Parent, path)
		if err != nil || len(request.Parent) == 0 {
			return sdk.Verdict{}, cmp.Or(err, errors.New("the request has no parent"))
		}
		before.limit = parent.limit
		before.limited = parent.limited
		after.limit = parent.limit
		after.limited = parent.limited
	}
	return p.judge(before, after, path), nil
}

func (p params) read(data []byte, path string) (s state, err error) {
	object, err := sdk.Decode[map[string]any](data)
	if object == nil {
		return s, err
	}
	s.limit, s.limited, _ = unstructured.NestedString(*object, "metadata", "annotations", p.Annotation)
	// A Scale leaves out zero replicas.
	value, _, _ := unstructured.NestedFieldNoCopy(*object, strings.Split(path[1:], ".")...)
	var whole bool
	s.replicas, whole = value.(int64)
	if value != nil && !whole {
		return s, fmt.Errorf("%s is not a whole number", path)
	}
	return s, nil
}

func (p params) judge(before, after state, path string) sdk.Verdict {
	if !after.limited {
		return sdk.Allow()
	}
	malformed := after.limit == "" || strings.Trim(after.limit, "0123456789") != ""
	rise := sdk.Finding{
		Rule: "replicas", Message: p.faultOfRise(before, after, malformed), Field: path[1:],
		Reads: []string{p.limitPointer(), replicasPointer(path)},
	}
	verdict := sdk.Allow()
	switch {
	case malformed && (!before.limited || before.limit != after.limit):
		fault := field.Invalid(field.NewPath("metadata", "annotations").Key(p.Annotation), after.limit,
			"must be a whole number")
		verdict = sdk.Invalid(fault).WithFinding(sdk.Finding{
			Rule: "annotation", Message: fault.Error(), Field: fault.Field, Reads: []string{p.limitPointer()},
		})
	case rise.Message != "":
		verdict = sdk.Forbidden("%s", rise.Message)
	}
	// Report the rise even if the limit is malformed, so that an exception for that fault does not waive this one.
	if rise.Message != "" {
		verdict = verdict.WithFinding(rise)
	}
	return verdict.WithFindingsComplete()
}

// faultOfRise says why the replicas may not change so, or nothing.
func (p params) faultOfRise(before, after state, malformed bool) string {
	if after.replicas <= before.replicas {
		return ""
	}
	// A number too large for 63 bits comes back as the largest, which serves as well.
	limit, _ := strconv.ParseUint(after.limit, 10, 63)
	switch {
	case malformed:
		return fmt.Sprintf("cannot scale up: the annotation %s is %q, which is not a whole number", p.Annotation,
			after.limit)
	case after.replicas > int64(limit):
		return fmt.Sprintf("%d replicas exceed the limit of %d in the annotation %s", after.replicas, limit,
			p.Annotation)
	}
	return ""
}
