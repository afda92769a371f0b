package sdk

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// For a message between these sizes, as a shared call often is, gRPC would clear a pooled buffer of 1 MiB.
const leastUnpooled, mostUnpooled = 32 << 10, 256 << 10

// wireCodec is gRPC's own codec, but reads such a message into a buffer of its own size.
type wireCodec struct{ encoding.CodecV2 }

func (c wireCodec) Unmarshal(data mem.BufferSlice, v any) error {
	if m, ok := v.(*backendv1.StreamRequest); ok && data.Len() > leastUnpooled && data.Len() <= mostUnpooled {
		return proto.Unmarshal(data.Materialize(), m)
	}
	return c.CodecV2.Unmarshal(data, v)
}
