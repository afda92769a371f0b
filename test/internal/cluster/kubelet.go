package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/admitgate/admitgate/internal/harness"
)

// PortForwarder is a Node whose kubelet serves only port forwarding, to processes on loopback.
// kube-apiserver authorizes each request and passes it on, as it does to a real kubelet.
type PortForwarder struct {
	cluster   *Cluster
	node      string
	addresses sync.Map // by "NAMESPACE/POD:PORT"
}

// StartPortForwarder creates the Node, and serves it until the test ends.
func (c *Cluster) StartPortForwarder(t harness.T) *PortForwarder {
	t.Helper()
	f := &PortForwarder{cluster: c}
	routes := http.NewServeMux()
	routes.HandleFunc("/portForward/{namespace}/{pod}", f.serve)
	server := httptest.NewTLSServer(routes)
	t.Cleanup(server.Close)
	address := server.Listener.Addr().(*net.TCPAddr)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{GenerateName: "forwarder-"}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.IP.String()}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(address.Port)
	node, err := c.Client.CoreV1().Nodes().Create(context.Background(), node, metav1.CreateOptions{})
	harness.Check(t, err)
	f.node = node.Name
	return f
}

// Run binds a Pod to the Node, and reports it as Running.
func (f *PortForwarder) Run(t harness.T, pod *corev1.Pod) {
	t.Helper()
	pods := f.cluster.Client.CoreV1().Pods(pod.Namespace)
	harness.Check(t, pods.Bind(context.Background(), &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: f.node},
	}, metav1.CreateOptions{}))
	_, err := pods.Patch(context.Background(), pod.Name, types.MergePatchType,
		[]byte(`{"status": {"phase": "Running"}}`), metav1.PatchOptions{}, "status")
	harness.Check(t, err)
}

// Route forwards a port of a Pod to an address. Any other port refuses connections.
func (f *PortForwarder) Route(pod *corev1.Pod, port int, address string) {
	f.addresses.Store(fmt.Sprintf("%s/%s:%d", pod.Namespace, pod.Name, port), address)
}

// serve forwards one connection, which takes a stream for errors and then one for data.
func (f *PortForwarder) serve(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return // Handshake has answered.
	}
	opened := make(chan httpstream.Stream, 2)
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r,
		func(stream httpstream.Stream, replySent <-chan struct{}) error {
			go func() {
				<-replySent
				opened <- stream
			}()
			return nil
		})
	if connection == nil {
		return
	}
	defer connection.Close()
	streams := map[string]httpstream.Stream{}
	for len(streams) < 2 {
		select {
		case stream := <-opened:
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		case <-connection.CloseChan():
			return
		}
	}
	data, errorStream := streams[corev1.StreamTypeData], streams[corev1.StreamTypeError]
	port := r.PathValue("namespace") + "/" + r.PathValue("pod") + ":" + data.Headers().Get(corev1.PortHeader)
	if err := f.copy(port, data); err != nil {
		_, _ = fmt.Fprintf(errorStream, "error forwarding %s: %v", port, err)
	}
	_ = data.Close()
	_ = errorStream.Close()
	<-connection.CloseChan()
}

func (f *PortForwarder) copy(port string, data io.ReadWriter) error {
	address, found := f.addresses.Load(port)
	if !found {
		return fmt.Errorf("nothing listens at %s", port)
	}
	conn, err := net.Dial("tcp", address.(string))
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, data)
		_ = conn.Close()
	}()
	_, _ = io.Copy(data, conn) // Either side may end the connection.
	return nil
}
