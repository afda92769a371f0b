package tune

import "testing"

func TestTheFloorFollowsTheConnectionsUpToALimit(t *testing.T) {
	var floor HeapFloor
	for _, c := range []struct{ connections, mebibytes int }{{0, 12}, {20, 12}, {200, 60}, {100_000, 64}, {1, 12}} {
		floor.Fit(c.connections)
		if got := len(*floor.bytes.Load()) >> 20; got != c.mebibytes {
			t.Errorf("%d connections: got %d MiB, want %d", c.connections, got, c.mebibytes)
		}
	}
}
