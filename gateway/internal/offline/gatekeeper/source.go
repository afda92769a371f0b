package gatekeeper

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/internal/params/regoparams"
)

// These find names in Rego without parsing it, since admitgate does not link OPA.
var (
	stringOrComment = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|` + "`[^`]*`" + `|#.*`)
	functionCall    = regexp.MustCompile(`([\w.]+)\(`)
	secretKind      = regexp.MustCompile(`[."]Secret\b`)
	secretField     = regexp.MustCompile(`[."](data|annotations)\b`)
	inventoryRef    = regexp.MustCompile(`(^|[^\w.])data(\.inventory\b|\["inventory"\])`)
)

// regoSource is a template's Rego. Gatekeeper writes it as the params of rego do.
type regoSource struct{ regoparams.Source }

// code returns the text without its comments, and without its strings other than the kept ones.
func (s regoSource) code(keep ...string) string {
	return stringOrComment.ReplaceAllStringFunc(s.Text(), func(token string) string {
		if slices.Contains(keep, token) {
			return token
		}
		return " "
	})
}

func (s regoSource) readsInventory() bool {
	return inventoryRef.MatchString(s.code(`"inventory"`))
}

// mayReadSecretValues reports whether the Rego names both the kind Secret and a field that holds a Secret's values.
func (s regoSource) mayReadSecretValues() bool {
	code := s.code(`"Secret"`, `"data"`, `"annotations"`)
	return secretKind.MatchString(code) && secretField.MatchString(code)
}

// hasString reports whether the Rego has a string with this value.
func (s regoSource) hasString(value string) bool {
	quoted := `"` + value + `"`
	return strings.Contains(s.code(quoted), quoted)
}

// checkSupported returns why rego would refuse a source that Gatekeeper takes.
func (s regoSource) checkSupported() error {
	if s.Bytes() > regoparams.MaxSourceBytes {
		return fmt.Errorf("its template has more than %d KiB of Rego", regoparams.MaxSourceBytes>>10)
	}
	code := s.code()
	for _, call := range functionCall.FindAllStringSubmatch(code, -1) {
		if regoparams.UnsupportedFunctions[call[1]] != "" {
			return fmt.Errorf("its template calls %s, which rego does not have", call[1])
		}
	}
	if strings.Contains(code, "$") {
		return errors.New(`its template interpolates a string with $"...", which rego cannot parse: use sprintf`)
	}
	return nil
}
