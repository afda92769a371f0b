package cel

import (
	"context"
	"fmt"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"

	"github.com/admitgate/admitgate/internal/params/celparams"
)

// maxAnnotationBytes is where a ValidatingAdmissionPolicy cuts a value.
const maxAnnotationBytes = 10 << 10

// annotation is one of the auditAnnotations.
type annotation struct {
	key string
	*expression
}

// newAnnotation returns an error that starts with the field at fault.
func newAnnotation(c *compiler, spec registrationv1.AuditAnnotation) (annotation, error) {
	switch {
	case strings.Contains(spec.Key, "/") || len(utilvalidation.IsQualifiedName(spec.Key)) > 0:
		return annotation{}, fmt.Errorf(
			"key: %q must be 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end", spec.Key)
	case spec.Key == celparams.DeniedKey:
		return annotation{}, fmt.Errorf("key: %q is taken: it lists the validations that deny", spec.Key)
	}
	e, err := c.compile(spec.ValueExpression, celgo.StringType, celgo.NullType)
	if err != nil {
		return annotation{}, fmt.Errorf("valueExpression: in %q, %w", spec.Key, err)
	}
	return annotation{spec.Key, e}, nil
}

// value is empty if the annotation is to be left out.
func (a annotation) value(ctx context.Context, in *input) (string, error) {
	value, err := a.evaluate(ctx, in)
	if err != nil || value == types.NullValue {
		return "", err
	}
	text, err := as[string](value)
	text = strings.TrimSpace(text)
	// A copy, so that the verdict does not keep all of a long text.
	return strings.Clone(text[:min(len(text), maxAnnotationBytes)]), err
}
