package gateway

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ClusterOptions say what the gateway is called in a cluster, and what it writes there.
type ClusterOptions struct {
	Namespace        string
	Register         bool
	RegisterURL      string
	RegistrationName string
	ServiceName      string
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
