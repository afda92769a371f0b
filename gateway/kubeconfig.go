package gateway

import "github.com/admitgate/admitgate/gateway/internal/control/kube"

// Kubeconfig holds the flags with which a command finds its cluster as kubectl does.
type Kubeconfig = kube.Kubeconfig
