package replicas

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
)

const (
	// DefaultAddress is that of a gateway's API. It is on loopback, since the API has no authentication.
	DefaultAddress = "127.0.0.1:9091"
	// DefaultSelector selects the chart's Pods, and those behind a Service that the gateway writes by default.
	DefaultSelector = "app.kubernetes.io/name=admitgate"

	instanceLabel = "app.kubernetes.io/instance"
)

// ErrNoPod means that no gateway runs in the selected Pods.
var ErrNoPod = errors.New("no Pod runs admitgate serve")

// Pods are the Pods of one installation of the gateway. The caller needs the rights to list them, and to create
// their portforward subresource.
type Pods struct {
	Client    *kube.Client
	Namespace string
	Selector  string
}

// List returns a replica for each selected Pod that runs the gateway or is about to, in the order of their names.
func (p *Pods) List(ctx context.Context) (replicas []Replica, err error) {
	pods, err := p.Client.Core.Pods(p.Namespace).List(ctx, metav1.ListOptions{LabelSelector: p.Selector})
	if err != nil {
		return nil, fmt.Errorf("cannot list the gateway's Pods: %w", err)
	}
	instances := sets.New[string]()
	for _, pod := range pods.Items {
		address, isGateway := apiAddress(&pod)
		if !isGateway || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		instances.Insert(pod.Labels[instanceLabel])
		replicas = append(replicas, Replica{Name: pod.Name, InPod: true, dial: p.dialer(&pod, address)})
	}
	switch {
	case len(replicas) == 0:
		return nil, fmt.Errorf("%w with the labels %s in the namespace %s", ErrNoPod, p.Selector, p.Namespace)
	case instances.Len() > 1: // Their Backends differ, so their figures must not be added up.
		return nil, fmt.Errorf("the namespace %s has the installations %q: choose one with -l %s=NAME", p.Namespace,
			sets.List(instances), instanceLabel)
	}
	return replicas, nil
}

// apiAddress returns the --api-listen of the container that runs admitgate serve, and whether there is one.
func apiAddress(pod *corev1.Pod) (address string, isGateway bool) {
	const flag = "--api-listen"
	for _, container := range pod.Spec.Containers {
		args := slices.Concat(container.Command, container.Args)
		if !slices.Contains(args, "serve") {
			continue
		}
		address = DefaultAddress
		for i, arg := range args {
			if value, found := strings.CutPrefix(arg, flag+"="); found {
				address = value
			} else if arg == flag && i+1 < len(args) {
				address = args[i+1]
			}
		}
		return address, true
	}
	return "", false
}

// dialer returns the way to the API in a Pod. It fails at once if the Pod shows that there is none.
func (p *Pods) dialer(pod *corev1.Pod, address string) func(context.Context) (net.Conn, error) {
	name, phase := pod.Name, pod.Status.Phase
	return func(ctx context.Context) (net.Conn, error) {
		if address == "" {
			return nil, errors.New("its API is off: --api-listen is empty, as with the chart's gateway.hostNetwork")
		}
		if phase == corev1.PodPending {
			return nil, errors.New("its Pod is Pending")
		}
		_, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, fmt.Errorf("its --api-listen: %w", err)
		}
		url := p.Client.Core.RESTClient().Post().Namespace(p.Namespace).Resource("pods").Name(name).
			SubResource("portforward").URL()
		return forward(ctx, p.Client.Config, url, port)
	}
}
