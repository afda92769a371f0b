package gateway

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestWithoutAnAddressALocalGatewayComesBeforeTheCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	listener, err := net.Listen("tcp", harness.AnyPort)
	harness.Check(t, err)
	target := Target{LocalAddress: listener.Addr().String()}
	var notes strings.Builder
	found, _, err := target.find(t.Context(), &notes)
	harness.Check(t, err)
	if len(found) != 1 || found[0].Name != target.LocalAddress {
		t.Errorf("got %v", found)
	}
	harness.WantText(t, notes.String(), "Asking only the gateway at "+target.LocalAddress)

	harness.Check(t, listener.Close())
	target.LocalAddress = "127.0.0.1:0" // Another process could take the port that was just closed.
	_, _, err = target.find(t.Context(), &notes)
	harness.WantText(t, fmt.Sprint(err), "nothing listens at 127.0.0.1:0, and there is no current context")
}
