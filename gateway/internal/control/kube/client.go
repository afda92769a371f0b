// Package kube holds what the parts of the configuration path share: the way to
// the apiserver, a cache of some of its objects, and a loop that a change wakes.
package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	registrationv1client "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Client holds the few of Kubernetes' clients that the gateway uses. They share one connection.
type Client struct {
	Config         *rest.Config
	Dynamic        dynamic.Interface
	Discovery      *discovery.DiscoveryClient
	Core           corev1client.CoreV1Interface
	Coordination   coordinationv1client.CoordinationV1Interface
	Registration   registrationv1client.AdmissionregistrationV1Interface
	Authentication authenticationv1client.AuthenticationV1Interface
}

// Connect returns the way to the cluster: kubeconfig if it is given, else the
// Pod's own account, else nil. It never looks at ~/.kube/config or $KUBECONFIG.
func Connect(kubeconfig string) (*Client, error) {
	config, err := rest.InClusterConfig()
	if kubeconfig != "" {
		config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the cluster: %w", err)
	}
	return newClient(config)
}

func newClient(config *rest.Config) (c *Client, err error) {
	// Reads are made on behalf of writes that the apiserver has already let in.
	// client-go's own limit of 5 a second would only make them time out.
	config.QPS = -1
	config.UserAgent = "admitgate"
	c = &Client{Config: config}
	c.Discovery, err = discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the cluster: %w", err)
	}
	// A configuration that makes one client makes them all.
	c.Dynamic = dynamic.NewForConfigOrDie(config)
	c.Core = corev1client.NewForConfigOrDie(config)
	c.Coordination = coordinationv1client.NewForConfigOrDie(config)
	c.Registration = registrationv1client.NewForConfigOrDie(config)
	c.Authentication = authenticationv1client.NewForConfigOrDie(config)
	return c, nil
}

// identifyEvery is both the time limit and the pause of asking who the gateway is.
const identifyEvery = 3 * time.Second

// Identify passes the gateway's user name to found. It returns after the first
// try, and if that fails goes on trying until ctx ends. Every user may ask this.
func (c *Client) Identify(ctx context.Context, log *slog.Logger, found func(username string)) {
	if ctx.Err() != nil {
		return
	}
	try, cancel := context.WithTimeout(ctx, identifyEvery)
	defer cancel()
	self, err := c.Authentication.SelfSubjectReviews().Create(try, &authenticationv1.SelfSubjectReview{},
		metav1.CreateOptions{})
	if err != nil {
		log.Warn("cannot learn the gateway's own user name, so its writes are audited", "cause", err)
		time.AfterFunc(identifyEvery, func() { c.Identify(ctx, log, found) })
		return
	}
	found(self.Status.UserInfo.Username)
}

// Digest returns 32 hexadecimal digits that stand for a value of API types.
func Digest(value any) string {
	data, _ := json.Marshal(value) // API types always encode
	return fmt.Sprintf("%.16x", sha256.Sum256(data))
}
