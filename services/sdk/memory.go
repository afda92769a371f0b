package sdk

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk/room"
)

const (
	// maxDecoded bounds what the objects in the large calls of the cluster's own Backends take once decoded.
	maxDecoded = 96 << 20
	// maxDecodedObject leaves the other half for the old object.
	maxDecodedObject = maxDecoded / 2
	// A call whose objects take less than leastLarge once decoded is small, and never waits for a large one.
	leastLarge = 1 << 20
)

// newArrivingRoom bounds the bytes of the objects in large calls, of which receiving makes about three copies.
func newArrivingRoom() *room.Room {
	return room.New(room.Sizes{Cluster: 16 << 20, Teams: 12 << 20, Namespace: 5 << 20})
}

// newUncachedRoom bounds the calls whose params are not in the cache. A call keeps its place until it
// ends, because the cache may drop the params again, and then no longer counts what the call holds.
func newUncachedRoom() *room.Room {
	return room.New(room.Sizes{Cluster: room.Unlimited, Teams: 6, Namespace: 1})
}

// decodingRooms bound what the objects of the running calls take once decoded.
type decodingRooms struct{ small, large *room.Room }

func newDecodingRooms() decodingRooms {
	return decodingRooms{
		small: room.New(room.Sizes{Cluster: room.Unlimited, Teams: 24 << 20, Namespace: 4 << 20}),
		large: room.New(room.Sizes{Cluster: maxDecoded, Teams: 32 << 20, Namespace: 8 << 20}),
	}
}

// decodedSize estimates what JSON takes as Go values, from its text, its values and its objects.
func decodedSize(text []byte) int64 {
	size := int64(len(text))
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == ',', c == '[':
			size += 96
		case c == '{':
			size += 512
		}
	}
	return size
}

// whenThereIsRoom runs work once the request's objects have room to be decoded.
func (s *service) whenThereIsRoom(
	ctx context.Context, role backendv1.Role, request *incoming, work func(),
) error {
	size := request.decodedSize()
	if role == backendv1.Role_ROLE_MUTATOR {
		size *= 2 // The object is encoded again, to find the patch.
	}
	decoding := s.decoding.small
	if size >= leastLarge {
		decoding = s.decoding.large
	}
	release, ok := decoding.Acquire(ctx, size)
	if !ok {
		return status.FromContextError(ctx.Err()).Err()
	}
	defer release()
	work()
	return nil
}

// oversize returns the denial of an object that is too large to decode, or nil. It
// spares housekeeping, and a DELETE has no object, so one that is stored can still go.
func oversize(request *incoming) *backendv1.Verdict {
	size := request.objectSize
	if size <= maxDecodedObject || request.GetHousekeeping() {
		return nil
	}
	return Deny(metav1.Status{
		Code: http.StatusRequestEntityTooLarge, Reason: metav1.StatusReasonRequestEntityTooLarge,
		Message: fmt.Sprintf("the object is too large to judge: decoded it would take %d MiB, and the limit is %d MiB",
			size>>20, maxDecodedObject>>20),
	}).proto(request.forHandlers)
}

// arrivals makes a large call wait before it is read. Only a stats.Handler runs that early.
type arrivals struct{ room *room.Room }

func (a arrivals) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	for _, text := range metadata.ValueFromIncomingContext(ctx, review.SizeHeader) {
		announced, _ := strconv.ParseUint(text, 10, 32)
		// A call's context ends with the call. If it has ended already, gRPC reads nothing.
		if release, ok := a.room.Acquire(ctx, int64(announced)); ok {
			context.AfterFunc(ctx, release)
		}
	}
	return ctx
}

func (arrivals) HandleRPC(context.Context, stats.RPCStats)                         {}
func (arrivals) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (arrivals) HandleConn(context.Context, stats.ConnStats)                       {}
