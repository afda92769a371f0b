package backend

import (
	"bytes"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// codec is gRPC's own, except that it repairs a reply with invalid UTF-8 in a
// string, which some languages send for a message cut in mid-character.
// Refusing it would turn a denial into a failure, and so perhaps into an allow.
type codec struct{ encoding.CodecV2 }

func newCodec() codec {
	return codec{encoding.GetCodecV2(grpcproto.Name)}
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	err := c.CodecV2.Unmarshal(data, v)
	if message, ok := v.(proto.Message); err != nil && ok {
		return proto.Unmarshal(repair(data.Materialize(), message.ProtoReflect().Descriptor()), message)
	}
	return err
}

// repair returns an encoded message with valid UTF-8 in every string. It
// leaves any other fault for the decoder to report.
func repair(wire []byte, message protoreflect.MessageDescriptor) []byte {
	var out []byte
	for len(wire) > 0 {
		number, wireType, size := protowire.ConsumeField(wire)
		if size < 0 {
			return append(out, wire...)
		}
		encoded := wire[:size]
		wire = wire[size:]
		field := message.Fields().ByNumber(number)
		if field == nil || wireType != protowire.BytesType {
			out = append(out, encoded...)
			continue
		}
		_, _, tagSize := protowire.ConsumeTag(encoded)
		value, _ := protowire.ConsumeBytes(encoded[tagSize:])
		if field.Kind() == protoreflect.StringKind {
			value = bytes.ToValidUTF8(value, []byte("\uFFFD"))
		} else if field.Message() != nil {
			value = repair(value, field.Message())
		}
		out = protowire.AppendBytes(append(out, encoded[:tagSize]...), value)
	}
	return out
}
