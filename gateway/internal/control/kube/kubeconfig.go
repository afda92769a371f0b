package kube

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ErrNoKubeconfig means that neither a kubeconfig nor a Pod's ServiceAccount names a cluster.
var ErrNoKubeconfig = errors.New("there is no current context in --kubeconfig, $KUBECONFIG or ~/.kube/config")

// Kubeconfig selects a cluster and a user as kubectl does: from File, else from the files in $KUBECONFIG, else from
// ~/.kube/config, else from the Pod's ServiceAccount. It is for commands that a person runs. The gateway uses Connect.
type Kubeconfig struct {
	File      string
	Overrides clientcmd.ConfigOverrides
}

// Explicit reports whether --kubeconfig or --context was given.
func (k Kubeconfig) Explicit() bool {
	return k.File != "" || k.Overrides.CurrentContext != ""
}

// Connect returns the clients for the cluster, or ErrNoKubeconfig. It sends no request.
func (k Kubeconfig) Connect() (*Client, error) {
	config, err := k.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoKubeconfig
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the cluster: %w", err)
	}
	// With a Pod's ServiceAccount, clientcmd ignores --as.
	if user := k.Overrides.AuthInfo; user.Impersonate != "" {
		config.Impersonate = rest.ImpersonationConfig{
			UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups,
		}
	}
	return newClient(config)
}

// ContextNamespace returns the namespace that kubectl would use without -n.
func (k Kubeconfig) ContextNamespace() (string, error) {
	namespace, _, err := k.loader().Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return "", ErrNoKubeconfig
	}
	if err != nil {
		return "", fmt.Errorf("cannot use the cluster: %w", err)
	}
	return namespace, nil
}

// Contexts returns the names of all contexts, in order.
func (k Kubeconfig) Contexts() ([]string, error) {
	config, err := k.loader().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), err
}

func (k Kubeconfig) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.File
	rules.MigrationRules = nil // They would write to ~/.kube.
	rules.WarnIfAllMissing = false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &k.Overrides)
}
