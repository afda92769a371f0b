package lookup

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/admitgate/admitgate/internal/inventory"
)

// Options say where the cluster is. The first of the three that is set counts. With none, every look-up fails.
type Options struct {
	// Kubeconfig is the path of a file.
	Kubeconfig string
	// Inventory is the URL at which check, test or scan serves its objects.
	Inventory string
	// InCluster uses the ServiceAccount of the backend's Pod.
	InCluster bool
	// Logger is told when a cache fails or recovers. If nil, that goes to standard error as JSON.
	Logger *slog.Logger
}

// AddFlags sets up the options for a backend's program. It adds --kubeconfig, whose default is the offline command that
// has started the program, or else the Pod's ServiceAccount.
func (o *Options) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "",
		"Make look-ups in the cluster in this `FILE`, and not in the Pod's.")
	o.Inventory = os.Getenv(inventory.URLVariable)
	o.InCluster = true
}

// connection is an *inventory.APIServer or an inventory.Client.
type connection interface {
	Review(context.Context, authorizationv1.SubjectAccessReviewSpec) (authorizationv1.SubjectAccessReviewStatus, error)
}

func (o *Options) connect() (connection, error) {
	var config *rest.Config
	var err error
	switch {
	case o.Kubeconfig != "":
		config, err = clientcmd.BuildConfigFromFlags("", o.Kubeconfig)
	case o.Inventory != "":
		return inventory.Client{URL: o.Inventory}, nil
	case o.InCluster:
		config, err = rest.InClusterConfig()
	default:
		return nil, errors.New("the backend was started without a cluster")
	}
	switch {
	case errors.Is(err, rest.ErrNotInCluster):
		return nil, errors.New("the backend has no cluster: start it with --kubeconfig")
	case errors.Is(err, os.ErrNotExist) && o.Kubeconfig == "":
		return nil, errors.New("the backend's Pod has no ServiceAccount token: give it rights with the chart's value " +
			"backends.NAME.lookups, or backends.cel.authorizer")
	case err != nil:
		return nil, fmt.Errorf("cannot use the cluster: %w", err)
	}
	config.UserAgent = "admitgate-lookup"
	return inventory.NewAPIServer(config)
}

func (o *Options) logger() *slog.Logger {
	if o.Logger != nil {
		return o.Logger
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, nil))
}
