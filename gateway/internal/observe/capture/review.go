package capture

import (
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// admissionReview is the inverse of review.FromDocument. It does not copy the objects.
func admissionReview(r *review.Review) *jsondoc.Value {
	// Neither can fail: both texts are JSON.
	request, _ := jsondoc.Parse(review.EncodeEnvelope(r.Request))
	options, _ := jsondoc.ParseOptional(r.Request.GetOptions())
	request = request.
		With(jsondoc.Pointer{"object"}, r.Object).
		With(jsondoc.Pointer{"oldObject"}, r.OldObject).
		With(jsondoc.Pointer{"options"}, options)
	return jsondoc.NewObject().
		With(jsondoc.Pointer{"apiVersion"}, jsondoc.NewString(r.APIVersion)).
		With(jsondoc.Pointer{"kind"}, jsondoc.NewString(review.Kind)).
		With(jsondoc.Pointer{"request"}, request)
}
