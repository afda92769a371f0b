// Command table is a backend whose params name its handlers, and the steps that
// each takes. Its twins in Python and Node are in testdata.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/admitgate/admitgate/services/sdk"
)

type object = map[string]any

// script is one handler. Its verdict is that of its last step.
type script struct {
	Do         []string `json:"do"`
	Mutator    bool     `json:"mutator"`
	Resources  []string `json:"resources"`
	Operations []string `json:"operations"`
	Reads      []string `json:"reads"`
	Namespaced bool     `json:"namespaced"`
	Extras     bool     `json:"extras"`
	Cluster    bool     `json:"cluster"`
	Veto       string   `json:"veto"`
}

type params struct {
	Handlers []script `json:"handlers"`
}

var finding = sdk.Finding{
	Rule: "seen", Message: "was seen", Severity: sdk.Critical, Field: "spec.a", Reads: []string{"/spec/a"},
}

func main() {
	backend := sdk.NewWithParams(func(p params) (handlers []sdk.Handler, _ error) {
		for _, s := range p.Handlers {
			handlers = append(handlers, s.handler().NotReusable(s.Veto))
		}
		return handlers, nil
	})
	if file := os.Getenv("READY_FILE"); file != "" {
		backend.Ready = func() bool {
			_, err := os.Stat(file)
			return err == nil
		}
	}
	if os.Getenv("REUSE_ANSWERS") != "" {
		backend.ReuseAnswers = time.Minute
	}
	backend.Main()
}

func (s script) handler() sdk.Handler {
	match := sdk.Undeclared()
	if len(s.Resources) > 0 {
		match = sdk.Resource("", "v1", s.Resources[0], s.Resources[1:]...)
	}
	for _, operation := range s.Operations {
		match = map[string]sdk.Match{
			"CREATE": match.Create(), "UPDATE": match.Update(), "DELETE": match.Delete(),
		}[operation]
	}
	if s.Namespaced {
		match = match.Scope(sdk.Namespaced)
	}
	if s.Cluster {
		match = match.Include(sdk.IncludeCluster)
	}
	if s.Extras {
		match = match.Include(sdk.IncludeParent, sdk.IncludeNamespace)
		match = match.Examples(sdk.Example{
			Name: "one", Manifest: `{"a":1}`, OldManifest: `{"a":2}`, Outcome: sdk.Denied,
		})
	}
	if s.Mutator {
		return sdk.Defaulter(match.Reads(s.Reads...), s.run)
	}
	return sdk.Validator(match.Reads(s.Reads...), s.run)
}

func (s script) run(_ context.Context, request *sdk.Request, document *object) (verdict sdk.Verdict, err error) {
	for _, name := range s.Do {
		verdict, err = step(name, request, *document)
	}
	return verdict, err
}

func step(name string, request *sdk.Request, document object) (sdk.Verdict, error) {
	spec, _ := document["spec"].(object)
	list, _ := spec["list"].([]any)
	switch name {
	case "deny":
		return sdk.Forbidden("no"), nil
	case "deny-429":
		return sdk.Deny(metav1.Status{Message: "later", Code: 429, Reason: metav1.StatusReasonTooManyRequests}), nil
	case "deny-7":
		return sdk.Deny(metav1.Status{Message: "no", Code: 7}), nil
	case "deny-bad-text":
		return sdk.Forbidden("a\xffb"), nil
	case "invalid":
		return sdk.Invalid(
			field.Invalid(field.NewPath("spec", "a"), field.OmitValueType{}, "is wrong"),
			field.Invalid(field.NewPath("spec", "b"), field.OmitValueType{}, "is worse"),
		), nil
	case "no-faults":
		return sdk.InvalidIfAny(), nil
	case "notes":
		return sdk.Allow().WithWarning("careful").WithAuditAnnotation("key", "value").WithFinding(finding), nil
	case "complete":
		return sdk.Forbidden("no").WithFinding(finding).WithFindingsComplete(), nil
	case "complete-without-findings":
		return sdk.Forbidden("no").WithFindingsComplete(), nil
	case "rule-error":
		return sdk.Verdict{}, &sdk.RuleError{Rule: "lookup", Err: errors.New("it is down")}
	case "crash":
		panic(document)
	case "no-verdict":
		return sdk.Verdict{}, nil
	case "echo":
		return echo(request, document)
	case "anonymous":
		return sdk.Allow().WithWarning("%t", request.Anonymous), nil
	case "wait", "wait-async":
		wait(document["file"].(string))
	case "side-effect":
		fmt.Fprintf(os.Stderr, `{"msg":"side effect","uid":%q}`+"\n", request.UID)
	case "cancel":
		return sdk.Verdict{}, context.Canceled
	case "count":
		spec["a/~"] = len(spec)
	case "remove":
		delete(spec, "a")
	case "increment":
		spec["n"] = spec["n"].(int64) + 1
	case "retag":
		list[0].(object)["image"] = "new"
	case "append":
		spec["list"] = append(list, object{"image": "new"})
	case "prepend":
		spec["list"] = append([]any{object{"image": "new"}}, list...)
	case "swap":
		slices.Reverse(list)
	case "pop":
		spec["list"] = list[:len(list)-1]
	case "nest":
		spec["outer"] = object{"inner": true}
	case "become-old":
		old, err := sdk.Decode[object](request.OldObject)
		if err != nil {
			return sdk.Verdict{}, err
		}
		document["spec"] = (*old)["spec"]
	}
	return sdk.Allow(), nil
}

func echo(r *sdk.Request, document object) (sdk.Verdict, error) {
	objects := []any{document}
	for _, data := range [][]byte{r.OldObject, r.Options, r.NamespaceObject, r.Parent} {
		objects = append(objects, json.RawMessage(data))
	}
	facts, err := json.Marshal([]any{
		r.UID, r.Operation, r.Kind.Kind, r.Resource.Resource, r.SubResource,
		r.RequestKind.Kind, r.RequestResource.Resource, r.RequestSubResource,
		r.Namespace, r.Name, r.UserInfo.Username, r.UserInfo.UID, r.UserInfo.Groups, r.UserInfo.Extra,
		r.DryRun, r.Housekeeping, len(r.Withheld), r.KubernetesVersion, objects,
	})
	return sdk.Allow().WithWarning("%s", facts), err
}

func wait(file string) {
	fmt.Fprintln(os.Stderr, `{"msg":"waiting"}`)
	for _, err := os.Stat(file); err != nil; _, err = os.Stat(file) {
		time.Sleep(10 * time.Millisecond)
	}
}
