package review_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// podUpdate returns the update of a Pod in which all that differs between equal writes holds the word.
func podUpdate(t *testing.T, word string) *review.Review {
	pod := fmt.Sprintf(`{"kind":"Pod","metadata":{"name":"name-%s","generateName":"web-","uid":"uid-%[1]s"},`+
		`"spec":{"hostPID":true}}`, word)
	r, err := review.Parse(fmt.Appendf(nil, `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{`+
		`"uid":"review-%s","name":"name-%[1]s","namespace":"shop","operation":"UPDATE",`+
		`"userInfo":{"username":"%[1]s"},`+
		`"resource":{"version":"v1","resource":"pods"},"options":{"fieldManager":"%[1]s"},`+
		`"object":%[2]s,"oldObject":%[2]s}}`, word, pod))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAnAnonymousRequestHasOnlyTheIdentityThatIsRead(t *testing.T) {
	for pointer, want := range map[string]reads.Identity{
		"/spec/hostPID":         0,
		"/metadata/labels/name": 0,
		"/spec/name":            0,
		"/metadata/name":        reads.Name,
		"/*/name":               reads.Name,
		"/metadata/uid":         reads.UID,
		"/metadata":             reads.FullIdentity,
		"/metadata/*/x":         reads.FullIdentity,
		"":                      reads.FullIdentity,
	} {
		view, _ := reads.Parse([]string{pointer})
		r := podUpdate(t, "one")
		got := r.PrepareAnonymous(0, view, view.Identity())
		if err := review.Seal(got); err != nil {
			t.Fatal(err)
		}
		text := got.String()
		names, uids := strings.Count(text, "name-one"), strings.Count(text, "uid-one")
		if (names == 3) != want.Has(reads.Name) || (uids == 2) != want.Has(reads.UID) ||
			strings.Count(text, "one") != names+uids || names%3+uids%2 != 0 {
			t.Errorf("reading %q gives %s", pointer, text)
		}
		if later, err := review.Anonymize(r.Prepare(0, view)); err != nil || !proto.Equal(later, got) {
			t.Errorf("reading %q, Anonymize gives %s, %v; want %s", pointer, later, err, got)
		}
		other, _ := review.Anonymize(podUpdate(t, "two").Prepare(0, view))
		if (other.GetUid() == got.GetUid()) != (want == 0) {
			t.Errorf("reading %q, two Pods give the uids %s and %s", pointer, got.GetUid(), other.GetUid())
		}
	}
}

func TestTheSealCoversEveryField(t *testing.T) {
	seen := map[string]protoreflect.Name{}
	fields := (&backendv1.Request{}).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		request, field := &backendv1.Request{}, fields.Get(i)
		message := request.ProtoReflect()
		value := map[protoreflect.Kind]protoreflect.Value{
			protoreflect.StringKind: protoreflect.ValueOf("x"),
			protoreflect.BytesKind:  protoreflect.ValueOf([]byte("x")),
			protoreflect.BoolKind:   protoreflect.ValueOf(true),
			protoreflect.EnumKind:   protoreflect.ValueOfEnum(1),
		}[field.Kind()]
		switch {
		case field.IsList():
			message.Mutable(field).List().Append(value)
		case field.Message() != nil:
			message.Mutable(field)
		default:
			message.Set(field, value)
		}
		if err := review.Seal(request); err != nil || seen[request.GetUid()] != "" {
			t.Errorf("%s gives the uid of %s: %v", field.Name(), seen[request.GetUid()], err)
		}
		seen[request.GetUid()] = field.Name()
	}
}
