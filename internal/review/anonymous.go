package review

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// PrepareAnonymous is Prepare for a request whose answer is to be reused. It leaves out the user, the options, and
// the fields of the identity that are not kept. The caller must complete the request, and then Seal it.
func (r *Review) PrepareAnonymous(include Includes, view *reads.Set, kept reads.Identity) *backendv1.Request {
	out := r.prepare(include, view, kept)
	anonymizeEnvelope(out, kept)
	return out
}

// Anonymize returns a prepared request as the gateway sends it to a backend that has described its view and reuse.
func Anonymize(request *backendv1.Request) (*backendv1.Request, error) {
	view, errView := reads.Parse(request.GetView())
	object, errObject := jsondoc.ParseOptional(request.GetObject())
	oldObject, errOldObject := jsondoc.ParseOptional(request.GetOldObject())
	if err := errors.Join(errView, errObject, errOldObject); err != nil {
		return nil, err
	}
	out := proto.CloneOf(request)
	out.Object = view.ViewWith(object, view.Identity())
	out.OldObject = view.ViewWith(oldObject, view.Identity())
	anonymizeEnvelope(out, view.Identity())
	return out, Seal(out)
}

func anonymizeEnvelope(request *backendv1.Request, kept reads.Identity) {
	request.Anonymous = true
	request.UserInfo = nil
	request.Options = nil
	if !kept.Has(reads.Name) {
		request.Name = ""
	}
}

var sealBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Seal sets the uid of an anonymous request to the SHA-256 of all its other fields.
// Two such requests then have the same uid only if a backend cannot tell them apart.
func Seal(request *backendv1.Request) error {
	request.Uid = ""
	buffer := sealBuffers.Get().(*[]byte)
	defer sealBuffers.Put(buffer)
	wire, err := proto.MarshalOptions{}.MarshalAppend((*buffer)[:0], request)
	if err != nil {
		return err
	}
	*buffer = wire
	digest := sha256.Sum256(wire)
	request.Uid = hex.EncodeToString(digest[:])
	return nil
}
