package cel

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/cel-go/interpreter"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/admitgate/admitgate/internal/params/celparams"
	"github.com/admitgate/admitgate/services/cel/internal/derive"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/cel/internal/withheld"
	"github.com/admitgate/admitgate/services/lookup"
	"github.com/admitgate/admitgate/services/sdk"
)

// nativeDialect is the language of all three dialects. In it cel answers as kube-apiserver does:
//   - The default reason is Invalid, and the default message quotes the expression.
//   - If several validations deny, the first gives the message and the code. The others are warnings and findings.
//   - A computed message is trimmed, and dropped if it has a line break.
//   - namespaceObject has a Namespace's type, and is null in matchConditions.
//   - Housekeeping is validated like any other write.
//   - Some calls that are errors in cel-go give a result: see leniency.go.
//
// Kyverno's dialect differs from that in four points:
//   - matchConditions can read namespaceObject.
//   - The error of a validation or an audit annotation always denies.
//   - A variable keeps its first value through all the mutations.
//   - A mutation sees what the one before wrote without the apiserver's defaults.
//
// Every dialect differs from kube-apiserver in the points that docs/migrating.md lists, and in these:
//   - An expression of the type dyn is checked when it runs, and is not refused.
//   - An exclusion matches only the version that the client sent, or the one that cel gets.
//   - A time zone such as +01:75 is an error, as in Kubernetes 1.37.
//   - Between two mutations, a map of labels or annotations that has become empty is still there.
const nativeDialect = celparams.ValidatingDialect

func isNative(dialect string) bool {
	return dialect == nativeDialect || dialect == celparams.MutatingDialect || dialect == celparams.KyvernoDialect
}

// withNativeDefaults fills in a ValidatingAdmissionPolicy's reason and message.
func withNativeDefaults(spec celparams.Validation) celparams.Validation {
	spec.Reason = cmp.Or(spec.Reason, metav1.StatusReasonInvalid)
	spec.Message = cmp.Or(strings.TrimSpace(spec.Message), "failed expression: "+strings.TrimSpace(spec.Expression))
	return spec
}

// nativeMessage returns what a ValidatingAdmissionPolicy keeps of a computed message.
func nativeMessage(text string) string {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "\n") {
		return ""
	}
	return text
}

// withoutNamespace returns the input of a ValidatingAdmissionPolicy's matchConditions.
func (in *input) withoutNamespace() *input {
	if len(in.request.NamespaceObject) == 0 {
		return in
	}
	request := *in.request
	request.NamespaceObject = nil
	return in.with(&request)
}

// failedExpression is one that could not be evaluated.
type failedExpression struct {
	// what is its kind, such as "validation".
	what, name string
	*expression
	err error
}

// isCircumstantial reports whether the error comes of the time, the memory, the cluster or a missing grant,
// and so says nothing of the request.
func (f failedExpression) isCircumstantial() bool {
	return errors.Is(f.err, withheld.Err) || errors.Is(f.err, meter.ErrNoMemory) ||
		errors.Is(f.err, interpreter.InterruptError{}) || errors.Is(f.err, lookup.ErrUnavailable)
}

// errorFault is the denial of a ValidatingAdmissionPolicy that fails closed. It is named for the first expression.
func errorFault(request *sdk.Request, failed []failedExpression) fault {
	// An error may quote a value, and a denial's message is logged.
	secret := request.Kind == metav1.GroupVersionKind{Version: "v1", Kind: "Secret"} ||
		slices.Contains([]string{"TokenReview", "TokenRequest"}, request.Kind.Kind)
	var errs []error
	for _, f := range failed {
		cause := f.err.Error()
		if secret {
			cause = "(withheld, since it may quote a secret value)"
		}
		errs = append(errs, fmt.Errorf("expression '%s' resulted in error: %s", f.text, cause))
	}
	message := utilerrors.NewAggregate(errs).Error()
	return fault{
		status: metav1.Status{
			Message: message, Reason: metav1.StatusReasonInvalid, Code: http.StatusUnprocessableEntity,
		},
		// Nothing is known of the fault, so no update counts as leaving it alone.
		finding: sdk.Finding{
			Rule: failed[0].name, Severity: sdk.Warning, Message: message, Reads: []string{derive.WholeObject},
		},
	}
}
