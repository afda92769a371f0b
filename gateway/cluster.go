package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
)

// DefaultExemptNamespaces returns the default of ClusterOptions.ExemptNamespaces.
func DefaultExemptNamespaces() []string {
	return slices.Clone(match.DefaultExemptNamespaces)
}

// ClusterOptions say what the gateway is called in a cluster, and what it writes there.
type ClusterOptions struct {
	Namespace        string
	Register         bool
	RegisterURL      string
	RegistrationName string
	BackendSelector  string
	ExemptNamespaces []string // besides Namespace
	OwnerClusterRole string

	ServiceName     string // by default the RegistrationName
	ServicePort     int32
	ServiceSelector map[string]string
	ManageService   bool
}

// checkClusterOptions refuses flags that cannot work, and fills in the Service's name.
func (s *server) checkClusterOptions() error {
	o := &s.Cluster
	o.ServiceName = cmp.Or(o.ServiceName, o.RegistrationName)
	_, selectorErr := labels.Parse(o.BackendSelector)
	address, urlErr := url.Parse(o.RegisterURL)
	switch {
	case s.kube == nil && s.Backends == "":
		return errors.New("--backends is required without a cluster (--kubeconfig)")
	case s.kube == nil && o.Register:
		return errors.New("--register needs a cluster (--kubeconfig)")
	case o.RegisterURL != "" && !o.Register:
		return errors.New("--register-url needs --register")
	case o.RegisterURL != "" && (urlErr != nil || address.Scheme != "https" || address.Host == "" || strings.ContainsAny(o.RegisterURL, "?#@")):
		return errors.New("--register-url must be https://HOST[:PORT][/PATH]")
	case selectorErr != nil:
		return fmt.Errorf("--backend-selector: %w", selectorErr)
	case o.BackendSelector != "" && s.Backends != "":
		return errors.New("--backend-selector selects among the cluster's Backends, and cannot go with --backends")
	}
	problems := map[string][]string{
		"namespace":         validation.IsDNS1123Label(o.Namespace),
		"registration-name": validation.IsDNS1123Subdomain(o.RegistrationName),
	}
	if o.Register && o.RegisterURL == "" {
		problems["service-name"], problems["service-port"] = validation.IsDNS1035Label(o.ServiceName), validation.IsValidPortNum(int(o.ServicePort))
	}
	for _, name := range o.ExemptNamespaces {
		problems["exempt-namespaces"] = append(problems["exempt-namespaces"], validation.IsDNS1123Label(name)...)
	}
	for _, flag := range slices.Sorted(maps.Keys(problems)) {
		if len(problems[flag]) > 0 {
			return fmt.Errorf("--%s: %s", flag, problems[flag][0])
		}
	}
	return nil
}

func (s *server) registerOptions() registration.Options {
	o := &s.Cluster
	_, port, _ := net.SplitHostPort(s.Listen)
	target, _ := strconv.ParseInt(port, 10, 32)
	return registration.Options{
		Name: o.RegistrationName, URL: o.RegisterURL, Owner: o.OwnerClusterRole,
		ExemptNamespaces: sets.List(sets.New(o.ExemptNamespaces...).Insert(o.Namespace)),
		Service: registration.Service{
			Namespace: o.Namespace, Name: o.ServiceName, Port: o.ServicePort,
			Managed: o.ManageService, TargetPort: cmp.Or(int32(target), o.ServicePort), Selector: o.ServiceSelector,
		},
	}
}

// elect runs the leader's tasks, if there are any, whenever this replica holds the Lease.
func (s *server) elect() error {
	if len(s.leaderTasks) == 0 {
		return nil
	}
	leases, err := coordinationv1.NewForConfig(s.kube)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			Client:     leases,
			LeaseMeta:  metav1.ObjectMeta{Namespace: s.Cluster.Namespace, Name: s.Cluster.RegistrationName},
			LockConfig: resourcelock.ResourceLockConfig{Identity: fmt.Sprint(host, "_", uuid.NewUUID())},
		},
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStoppedLeading: func() {}, OnStartedLeading: func(ctx context.Context) {
			var tasks sync.WaitGroup
			for _, task := range s.leaderTasks {
				tasks.Go(func() { task(ctx) })
			}
			tasks.Wait()
		}},
	})
	// A replica that loses the Lease goes on serving, and stands again.
	s.background(func(ctx context.Context) {
		for ctx.Err() == nil {
			elector.Run(ctx)
		}
	})
	return err
}
