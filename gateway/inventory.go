package gateway

import (
	"fmt"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/internal/inventory"
)

// needsInventory reports whether a Backend has the grant Cluster, without which it can make no look-up.
func needsInventory(desired *source.Desired) bool {
	return slices.ContainsFunc(desired.Backends, func(b *source.Backend) bool { return b.Spec.GrantsCluster() })
}

// serveInventory starts the server for an offline command's look-ups, and points the backends that the command will
// start to it. Without a cluster, client is nil.
func serveInventory(options *DialOptions, client *kube.Client) (*inventory.Server, error) {
	var cluster *rest.Config
	if client != nil {
		cluster = client.Config
	}
	server, err := inventory.Serve(cluster)
	if err != nil {
		return nil, fmt.Errorf("cannot serve the objects for look-ups: %w", err)
	}
	options.Bundled.Cluster.Inventory = server.URL
	return server, nil
}
