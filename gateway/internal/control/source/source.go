// Package source reads the desired Backends, from files or from a cluster.
package source

import (
	"context"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

// Backend is a Backend as it was last written.
type Backend struct {
	*apis.AdmissionBackend
	// Invalid is what is wrong with it. The rest is then as much as could be read.
	Invalid error
}

// Desired is what a source holds at one moment. It never changes.
type Desired struct {
	Backends []*Backend
	// AsWhole is set for files. A cluster's Backends belong to different teams, so each takes effect alone.
	AsWhole bool
	// Err is why the files cannot be loaded. The Backends are then the last good ones.
	Err error
}

// Source is where the Backends come from.
type Source interface {
	// Run follows them until ctx ends.
	Run(ctx context.Context)
	// Desired returns nil until they have been read.
	Desired() *Desired
}
