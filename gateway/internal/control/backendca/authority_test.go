package backendca

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/internal/harness"
)

func TestTheKeysAreParsedOnlyAfterAChangeOrAnExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, err := certs.NewCA("first", time.Hour)
		harness.Check(t, err)
		second, err := certs.NewCA("second", 2*time.Hour)
		harness.Check(t, err)
		data := certs.Rotation{}
		harness.Check(t, data.Issue(first, first.Leaf, nil))

		var cache authorityCache
		opened := cache.open(data)
		if opened.signer == nil || cache.open(maps.Clone(data)) != opened {
			t.Error("equal data is parsed again, or has no signer")
		}
		harness.Check(t, data.Trust(second, second.Leaf, opened.trusted))
		if cache.open(data).next == nil {
			t.Error("a change of the same map is missed")
		}
		time.Sleep(time.Hour + time.Second)
		if a := cache.open(data); a.signer != nil || a.next == nil {
			t.Error("the signer is used after its expiry, or the next CA is lost")
		}
	})
}
