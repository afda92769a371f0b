// Package tune fits Go's runtime to a server that keeps little, allocates much, and works in short bursts.
package tune

import "runtime"

// floorBytes buys a collection every few hundred reviews in place of every few dozen.
const floorBytes = 12 << 20

// HeapFloor makes the heap count as larger than it is, until release is called. The
// bytes are never touched, so they take no memory. A higher GOGC would do as
// much for a small heap, but would also multiply one that holds large reviews.
func HeapFloor() (release func()) {
	floor := make([]byte, floorBytes)
	return func() { runtime.KeepAlive(floor) }
}
