package control

// Mode says how a gateway runs.
type Mode int

// The modes. With a cluster, a gateway can always read Namespaces and parents, and keep its certificate there.
const (
	// Standalone reads files, and has no cluster.
	Standalone Mode = iota
	// Files reads files, and leaves the webhook configurations to others.
	Files
	// RegisteredFiles reads files, and writes the webhook configurations.
	RegisteredFiles
	// Cluster reads the cluster's Backends, and leaves the webhook configurations to others.
	Cluster
	// RegisteredCluster reads the cluster's Backends, and writes the webhook configurations. The chart runs it so.
	RegisteredCluster
)

// ReadsCluster reports whether the Backends are the cluster's, and so have a status.
func (m Mode) ReadsCluster() bool {
	return m == Cluster || m == RegisteredCluster
}

// Registers reports whether the gateway writes the webhook configurations.
func (m Mode) Registers() bool {
	return m == RegisteredFiles || m == RegisteredCluster
}
