package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/observe/replicas"
)

const (
	// DefaultAPIAddress is that of a gateway's API.
	DefaultAPIAddress = replicas.DefaultAddress
	// DefaultPodSelector selects the gateway's Pods, among others.
	DefaultPodSelector = replicas.DefaultSelector

	defaultGatewayNamespace = "admitgate"
)

// Target says which running gateways a command asks: the one at Address, else the one at LocalAddress if something
// listens there, else all replicas in the cluster.
type Target struct {
	Address      string
	LocalAddress string

	Kubeconfig Kubeconfig
	// Namespace is the gateway's. If it is empty, that of the context is tried, and then the default one.
	Namespace string
	Selector  string
}

// find returns the replicas, and says on stderr where they are unless an address was given. For those of a cluster it
// also returns the way to list them again.
func (t *Target) find(ctx context.Context, stderr io.Writer) ([]replicas.Replica, *replicas.Pods, error) {
	if t.Address != "" {
		return []replicas.Replica{replicas.At(t.Address)}, nil, nil
	}
	if local := replicas.At(t.LocalAddress); t.LocalAddress != "" && local.Listens(ctx) {
		_, _ = fmt.Fprintf(stderr, "Asking only the gateway at %s. For all replicas of a cluster, give -n NAMESPACE.\n",
			local.Name)
		return []replicas.Replica{local}, nil, nil
	}
	found, pods, err := t.findPods(ctx)
	if err != nil && t.LocalAddress != "" {
		return nil, nil, fmt.Errorf("nothing listens at %s, and %w", t.LocalAddress, err)
	}
	if err != nil {
		return nil, nil, err
	}
	_, _ = fmt.Fprintf(stderr, "Asking each replica in the namespace %s of %s.\n", pods.Namespace,
		pods.Client.Config.Host)
	return found, pods, nil
}

func (t *Target) findPods(ctx context.Context) ([]replicas.Replica, *replicas.Pods, error) {
	client, err := t.Kubeconfig.Connect()
	if err != nil {
		return nil, nil, err
	}
	namespaces := []string{t.Namespace}
	if t.Namespace == "" {
		own, err := t.Kubeconfig.ContextNamespace()
		if err != nil {
			return nil, nil, err
		}
		namespaces = slices.Compact([]string{own, defaultGatewayNamespace})
	}
	return findInFirst(ctx, client, namespaces, cmp.Or(t.Selector, DefaultPodSelector))
}

// findInFirst returns the replicas of the first namespace in which the caller can see any.
func findInFirst(
	ctx context.Context, client *kube.Client, namespaces []string, selector string,
) ([]replicas.Replica, *replicas.Pods, error) {
	var misses []error
	for _, namespace := range namespaces {
		pods := &replicas.Pods{Client: client, Namespace: namespace, Selector: selector}
		found, err := pods.List(ctx)
		if !errors.Is(err, replicas.ErrNoPod) && !apierrors.IsForbidden(err) {
			return found, pods, err
		}
		misses = append(misses, err)
	}
	return nil, nil, fmt.Errorf("no gateway was found (-n gives its namespace, and -l its labels):\n%w",
		errors.Join(misses...))
}

// named returns a replica's error with the name of its Pod. A replica at an address is the only one.
func named(replica replicas.Replica, err error) error {
	if err == nil || !replica.InPod {
		return err
	}
	return fmt.Errorf("%s: %w", replica.Name, err)
}
