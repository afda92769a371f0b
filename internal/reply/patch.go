package reply

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
)

// The limits of a patch. No apiserver would store what a larger one adds.
const (
	MaxPatchBytes  = 8 << 20
	maxPatchValues = 500_000
)

// CheckPatchSize is quick, and must precede the parsing of a patch.
func CheckPatchSize(patch []byte) error {
	if len(patch) > MaxPatchBytes || bytes.Count(patch, []byte(",")) > maxPatchValues {
		return ErrLargePatch
	}
	return nil
}

// Patch is the patch of a reply. It is parsed when it is first needed, and belongs to one goroutine at a time.
type Patch struct {
	text   []byte
	parsed jsondoc.Patch
}

// NewPatch takes what a backend has sent, which may be empty or illegal.
func NewPatch(text []byte) *Patch {
	return &Patch{text: text}
}

func (p *Patch) operations() (jsondoc.Patch, error) {
	if p.parsed != nil || len(p.text) == 0 {
		return p.parsed, nil
	}
	if err := CheckPatchSize(p.text); err != nil {
		return nil, err
	}
	parsed, err := jsondoc.ParsePatch(p.text)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadPatch, err)
	}
	p.parsed = parsed
	return parsed, nil
}

// TouchesLeftOut reports whether the patch reads or writes a field of the identity that an anonymous request has not
// kept. A patch that cannot be parsed touches nothing: Judge refuses it.
func (p *Patch) TouchesLeftOut(kept reads.Identity) bool {
	if kept == reads.FullIdentity {
		return false
	}
	operations, _ := p.operations()
	return slices.ContainsFunc(operations, func(o jsondoc.Operation) bool {
		return kept.Omits(o.Path) || o.HasFrom() && kept.Omits(o.From)
	})
}
