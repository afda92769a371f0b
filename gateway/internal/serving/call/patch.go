package call

import (
	"errors"

	"github.com/admitgate/admitgate/gateway/internal/serving/mutation"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
)

// acceptPatch puts the object that a mutator has changed into its outcome, or returns why the change is not allowed.
func (c *Call) acceptPatch(outcome *verdict.Outcome, before, after *jsondoc.Value) *verdict.Failure {
	if !c.chargeCopies(before, after) {
		return noRoomForPatch()
	}
	if path, found := mutation.Outside(c.backend.Mutation.Writable, before, after); found {
		return illegalReply(
			"the patch changes " + outcome.Loggable(path.String(), 256) + ", which is outside mutation.paths")
	}
	changes := jsondoc.Diff(before, after)
	if len(changes) == 0 {
		return nil
	}
	normal := after
	var err error
	if !apiobject.OnlySetsMetadata(changes) {
		normal, err = apiobject.KindOf(before).NormalizeChange(before, after)
	}
	if wrong, ok := errors.AsType[*apiobject.TypeError](err); ok {
		return illegalReply(
			"the patch writes " + outcome.Loggable(wrong.Path.String(), 256) + ", which " + wrong.Reason())
	}
	if err != nil {
		return illegalReply("the patch is too large: " + err.Error())
	}
	if normal != after && !c.chargeDefaults(after, normal) {
		return noRoomForPatch()
	}
	outcome.Changes = changes
	outcome.Object = after
	outcome.NormalObject = normal
	return nil
}
