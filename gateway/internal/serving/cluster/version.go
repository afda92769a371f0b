package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/discovery"
)

const (
	// versionEvery is how soon an upgrade of the cluster is noticed.
	versionEvery = time.Minute
	// versionRetry is the pause after a failed read while no version is known.
	versionRetry = time.Second
	// versionTimeout bounds each read, and so how long a silent apiserver can delay the gateway's start.
	versionTimeout = 5 * time.Second
)

// versionCache holds the cluster's version of Kubernetes, as last read. Every user may read that.
type versionCache struct {
	client  discovery.ServerVersionInterfaceWithContext
	version atomic.Value // a string
}

// KubernetesVersion returns a version such as "v1.34", or "" before the first successful read. It never waits.
func (c *versionCache) KubernetesVersion() string {
	version, _ := c.version.Load().(string)
	return version
}

// ReadVersion asks the apiserver for its version. After an error the last version stays.
func (c *versionCache) ReadVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	info, err := c.client.ServerVersionWithContext(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the cluster's version: %w", err)
	}
	major, minor := info.Major, info.Minor
	if info.EmulationMinor != "" {
		major, minor = info.EmulationMajor, info.EmulationMinor
	}
	// Managed clusters give a minor version such as "34+".
	number, err := strconv.ParseUint(strings.TrimSuffix(minor, "+"), 10, 16)
	if err != nil || major != "1" {
		return fmt.Errorf("the cluster gives %q as its version, which is not one such as 1.34", major+"."+minor)
	}
	c.version.Store(fmt.Sprintf("v1.%d", number))
	return nil
}

// FollowVersion reads the version again and again until ctx ends.
func (c *versionCache) FollowVersion(ctx context.Context, log *slog.Logger) {
	for failing := false; ; {
		pause := versionEvery
		if c.KubernetesVersion() == "" {
			pause = versionRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		err := c.ReadVersion(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("backends get the last known version of the cluster, if there is one", "cause", err)
		}
		failing = err != nil
	}
}
