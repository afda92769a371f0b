package call

import (
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// freeBytes of a verdict, of a patch and of its copies are not worth counting.
	freeBytes = 16 << 10
	// leastViewBytes is what the views of any document may take.
	leastViewBytes = 512 << 10
	// copiedWeight is the capacity.Weight of each byte of the densest JSON.
	copiedWeight = 16
	// briefMessage is what is kept of a denial for which there is no room, in characters.
	briefMessage = 2048
)

var errNoRoomForView = errors.New("there is no room for its view")

func noRoomForPatch() *verdict.Failure {
	return &verdict.Failure{Cause: verdict.Overloaded, Reason: "there is no room for its patch"}
}

// Charge counts bytes against the gateway's capacity until the review ends, and reports whether there was room.
func (d *Document) Charge(bytes int64) bool {
	return bytes <= freeBytes || d.session.claim.Grow(bytes, 0)
}

// chargeReply counts a reply. Without room, a verdict keeps only its result, and a patch is a failure.
func (c *Call) chargeReply() {
	v := c.reply.Verdict
	deny := v.GetDeny()
	if !c.document.Charge(int64(proto.Size(v))) {
		c.findingsDropped = true
		c.reply.Verdict = &backendv1.Verdict{Result: v.GetResult()}
		if deny != nil {
			c.reply.Verdict.Result = &backendv1.Verdict_Deny{Deny: &backendv1.Deny{
				Message: verdict.Line(deny.GetMessage(), briefMessage),
				Code:    deny.GetCode(),
				Reason:  verdict.Line(deny.GetReason(), briefMessage),
			}}
		}
	}
	switch patch := c.reply.Patch; {
	case deny != nil:
		c.reply.Patch = nil
	case len(patch) > 0 && !c.document.Charge(int64(len(patch))+capacity.Weight(patch)):
		c.reply.Patch = nil
		c.Failure = noRoomForPatch()
	}
	c.patch = reply.NewPatch(c.reply.Patch)
}

// chargeView counts a large view, which is a copy where whole objects are shared. Once the
// views have grown to the size of the objects, only those that are pinned get more room.
func (d *Document) chargeView(request *backendv1.Request, pinned bool) bool {
	size := review.ObjectBytes(request)
	if size <= freeBytes {
		return true
	}
	limit := max(leastViewBytes, d.size())
	if !pinned && d.viewBytes+size > limit || !d.Charge(int64(size)) {
		return false
	}
	d.viewBytes += size
	return true
}

// chargeCopies counts what the reply's patch has added beyond its own text.
func (c *Call) chargeCopies(before, after *jsondoc.Value) bool {
	copied := after.Size() - before.Size() - len(c.reply.Patch)
	return copied <= freeBytes || c.document.Charge(copiedWeight*int64(copied))
}

// chargeDefaults counts what normalizing has added to a patched object.
func (c *Call) chargeDefaults(patched, normal *jsondoc.Value) bool {
	added := normal.Size() - patched.Size()
	return added <= freeBytes || c.document.Charge(copiedWeight*int64(added))
}
