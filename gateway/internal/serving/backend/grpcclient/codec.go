package grpcclient

import (
	"errors"
	"math"
	"slices"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// largeObjects is the size from which a request's objects are sent without a copy.
const largeObjects = 32 << 10

// codec is gRPC's own, but for large requests, and for large or broken replies.
type codec struct {
	encoding.CodecV2
	// A reply above wholeBytes is shortened: each list of a verdict to verdictList, and of a
	// description to descriptionList.
	wholeBytes, verdictList, descriptionList int
}

func newCodec() codec {
	return codec{
		CodecV2: encoding.GetCodecV2(grpcproto.Name), wholeBytes: replyroom.SmallReply, verdictList: maxListBytes,
		descriptionList: maxDescriptionBytes,
	}
}

// newTeamCodec shortens nearly any reply: decoded, one of empty items takes sixty times its size.
func newTeamCodec() codec {
	return codec{
		CodecV2: encoding.GetCodecV2(grpcproto.Name), wholeBytes: 512, verdictList: teamListBytes,
		descriptionList: teamListBytes,
	}
}

// call is a ValidateRequest or a MutateRequest.
type call interface {
	proto.Message
	GetRequest() *backendv1.Request
}

// Marshal refers to large objects where they are. Otherwise ten validators
// would hold ten copies of a 13 MB review.
func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if m, ok := v.(call); ok && review.ObjectBytes(m.GetRequest()) >= largeObjects {
		return marshalInPlace(m.ProtoReflect())
	}
	// For a message just above 32 KiB, as a shared call often is, gRPC would clear a pooled buffer of 1 MiB.
	if m, ok := v.(*backendv1.StreamRequest); ok && len(m.GetCalls()) > 0 {
		wire, err := proto.Marshal(m)
		return mem.BufferSlice{mem.SliceBuffer(wire)}, err
	}
	return c.CodecV2.Marshal(v)
}

func marshalInPlace(message protoreflect.Message) (mem.BufferSlice, error) {
	var parts mem.BufferSlice
	rest := message.New()
	for field, value := range message.Range {
		var content mem.BufferSlice
		switch {
		case field.Kind() == protoreflect.BytesKind && !field.IsList():
			content = mem.BufferSlice{mem.SliceBuffer(value.Bytes())}
		case field.Name() == "request":
			var err error
			content, err = marshalInPlace(value.Message())
			if err != nil {
				return nil, err
			}
		default:
			rest.Set(field, value)
			continue
		}
		header := protowire.AppendVarint(protowire.AppendTag(nil, field.Number(), protowire.BytesType),
			uint64(content.Len()))
		parts = append(append(parts, mem.SliceBuffer(header)), content...)
	}
	wire, err := proto.Marshal(rest.Interface())
	return append(parts, mem.SliceBuffer(wire)), err
}

// Unmarshal shortens a large reply, and repairs invalid UTF-8 in a string, which
// some languages send for a message cut in mid-character. Refusing either would
// turn a denial into a failure, and so perhaps into an allow.
func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if data.Len() <= c.wholeBytes && c.CodecV2.Unmarshal(data, v) == nil {
		return nil
	}
	message := v.(proto.Message)
	_, description := v.(*backendv1.DescribeResponse)
	listLimit := c.verdictList
	if description {
		listLimit = c.descriptionList
	}
	// A small reply is only repaired. The answers of a shared call must not count against each other's lists.
	if data.Len() <= c.wholeBytes {
		listLimit = math.MaxInt
	}
	reader := data.Reader()
	defer reader.Close()
	s := newShortener(reader, listLimit)
	wire, err := s.message(message.ProtoReflect().Descriptor(), data.Len(), false)
	if err != nil {
		return err
	}
	if description && slices.ContainsFunc(s.cut, func(field protoreflect.FieldDescriptor) bool {
		return field.Name() != "examples"
	}) {
		return errors.New("the description has too many rules or reads")
	}
	if err := proto.Unmarshal(wire, message); err != nil {
		return err
	}
	if answer, ok := v.(interface{ GetVerdict() *backendv1.Verdict }); ok && len(s.cut) > 0 {
		markCut(answer.GetVerdict())
	}
	return nil
}

// markCut keeps a denial from being waived for what is left of it. A finding that was cut may have
// depended on anything.
func markCut(v *backendv1.Verdict) {
	if findings := v.GetFindings(); len(findings) > 0 {
		v.FindingsComplete = false
		findings[0].Reads = []string{reads.Whole}
	}
}
