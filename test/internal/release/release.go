// Package release installs the chart, and runs its replicas as a kubelet would: on
// the Deployment's arguments and its ServiceAccount's token, behind its Service.
package release

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// Release is an installed chart.
type Release struct {
	*cluster.Cluster
	Name, Namespace string
	Backends        dynamic.ResourceInterface
	// Service stands for kube-proxy. It has no endpoints until Route.
	Service *harness.Relay

	t testing.TB
}

// Image is the one value that the chart requires. Nothing pulls it.
const Image = "image.repository=registry.example.com/admitgate"

// Chart returns the path of this tree's chart.
func Chart(t testing.TB) string {
	return harness.Path(t, "deploy/helm/admitgate")
}

// Install makes a release, in a namespace of the same name. It starts no replica.
func Install(t testing.TB, c *cluster.Cluster, name, chart string, values ...string) *Release {
	t.Helper()
	r := newRelease(t, c, name)
	r.Upgrade(chart, values...)
	r.serve()
	return r
}

// Attach returns a release that is already installed, in a namespace of the same name.
func Attach(t testing.TB, c *cluster.Cluster, name string) *Release {
	t.Helper()
	r := newRelease(t, c, name)
	r.serve()
	return r
}

func newRelease(t testing.TB, c *cluster.Cluster, name string) *Release {
	return &Release{Cluster: c, Name: name, Namespace: name, Backends: c.Dynamic.Resource(Backend("").resource()), t: t}
}

// serve waits until the apiserver serves the chart's CRDs, and starts the relay at the Service's address.
func (r *Release) serve() {
	r.t.Helper()
	r.AwaitCRDs(r.t)
	service, err := r.Client.CoreV1().Services(r.Namespace).Get(context.Background(), r.Name, metav1.GetOptions{})
	harness.Check(r.t, err)
	r.Service = harness.StartRelay(r.t, service.Spec.ClusterIP+":8443")
}

// Upgrade changes the release's chart. Replicas that start later get the new arguments.
func (r *Release) Upgrade(chart string, values ...string) {
	r.t.Helper()
	r.Helm(r.t, "upgrade", "--install", r.Name, chart, "--namespace", r.Namespace, "--create-namespace",
		"--disable-openapi-validation", // It is most of helm's CPU, and test/install runs with it.
		"--set", strings.Join(slices.Concat([]string{Image, "service.port=8443"}, values), ",")).OK(r.t)
}

// Create posts an object, as JSON, to a path such as "/api/v1/namespaces". Any goroutine may call it.
func (r *Release) Create(path, object string) error {
	return r.post(path, object).Do(context.Background()).Error()
}

// TryCreate is Create as a dry run.
func (r *Release) TryCreate(path, object string) error {
	return r.post(path, object).Param("dryRun", metav1.DryRunAll).Do(context.Background()).Error()
}

// TryCreateAs is TryCreate in the name of another user, who may do anything.
func (r *Release) TryCreateAs(user, path, object string) error {
	return r.post(path, object).Param("dryRun", metav1.DryRunAll).SetHeader("Impersonate-User", user).
		SetHeader("Impersonate-Group", "system:masters").Do(context.Background()).Error()
}

func (r *Release) post(path, object string) *rest.Request {
	return r.Client.RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(object))
}

// Replica is a gateway with a link of its own to the apiserver.
type Replica struct {
	*harness.Gateway
	link      *harness.Relay
	apiserver string
	// deletePod is nil outside a Pod.
	deletePod func()
}

// Start runs a replica, which may not be ready yet. The options' arguments come after the chart's. It has
// harness.ShortPauses, unless the options' environment says otherwise.
func (r *Release) Start(options harness.GatewayOptions) *Replica {
	r.t.Helper()
	deployment, err := r.Client.AppsV1().Deployments(r.Namespace).Get(context.Background(), r.Name, metav1.GetOptions{})
	harness.Check(r.t, err)
	apiserver, err := url.Parse(r.Config.Host)
	harness.Check(r.t, err)
	replica := &Replica{apiserver: apiserver.Host, link: harness.StartRelay(r.t, harness.AnyPort, apiserver.Host)}

	path := r.KubeconfigFor(r.t, r.Namespace, r.Name)
	kubeconfig, err := clientcmd.LoadFromFile(path)
	harness.Check(r.t, err)
	for _, c := range kubeconfig.Clusters {
		c.Server = "https://" + replica.link.Address
	}
	harness.Check(r.t, clientcmd.WriteToFile(*kubeconfig, path))

	// The first --listen is the one that the harness keeps over a restart.
	rendered := slices.DeleteFunc(deployment.Spec.Template.Spec.Containers[0].Args[1:], func(arg string) bool {
		return strings.HasPrefix(arg, "--listen=")
	})
	options.Args = slices.Concat(rendered, []string{"--kubeconfig", path}, options.Args)
	options.Env = append([]string{harness.ShortPauses}, options.Env...)
	options.NoCertDir = true
	options.Unready = true
	replica.Gateway = harness.StartGateway(r.t, options)
	return replica
}

// AddPod creates a Pod with the labels of the gateway's. Nothing runs in it.
func (r *Release) AddPod(name string) *corev1.Pod {
	r.t.Helper()
	deployment, err := r.Client.AppsV1().Deployments(r.Namespace).Get(context.Background(), r.Name, metav1.GetOptions{})
	harness.Check(r.t, err)
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.GenerateName = name + "-"
	pod, err = r.Client.CoreV1().Pods(r.Namespace).Create(context.Background(), pod, metav1.CreateOptions{})
	harness.Check(r.t, err)
	return pod
}

// DeletePod undoes AddPod.
func (r *Release) DeletePod(name string) {
	r.t.Helper()
	harness.Check(r.t, r.Client.CoreV1().Pods(r.Namespace).Delete(context.Background(), name, metav1.DeleteOptions{}))
}

// StartInPod is Start, with the variables that a Pod from AddPod gives it. Stop deletes that Pod.
func (r *Release) StartInPod(pod *corev1.Pod, options harness.GatewayOptions) *Replica {
	r.t.Helper()
	fields := map[string]string{"metadata.name": pod.Name, "metadata.uid": string(pod.UID)}
	for _, variable := range pod.Spec.Containers[0].Env {
		if variable.ValueFrom != nil {
			variable.Value = fields[variable.ValueFrom.FieldRef.FieldPath]
		}
		options.Env = append(options.Env, variable.Name+"="+variable.Value)
	}
	replica := r.Start(options)
	replica.deletePod = func() { r.DeletePod(pod.Name) }
	return replica
}

// StartPair runs a leader and a follower, and routes to both.
func (r *Release) StartPair(options harness.GatewayOptions) (leader, follower *Replica) {
	r.t.Helper()
	leader = r.Start(options)
	leader.AwaitLead(r.t)
	follower = r.Start(options)
	r.Route(leader, follower)
	return leader, follower
}

// Route sends new connections to the replicas, once they are ready.
func (r *Release) Route(replicas ...*Replica) {
	r.t.Helper()
	var addresses []string
	for _, replica := range replicas {
		replica.WaitReady(r.t)
		addresses = append(addresses, replica.Address)
	}
	r.Service.Route(addresses...)
}

// Trust lets the test call a replica as the apiserver does.
func (r *Release) Trust(replica *Replica) {
	r.t.Helper()
	secret, err := r.Client.CoreV1().Secrets(r.Namespace).Get(context.Background(), r.Name+"-tls", metav1.GetOptions{})
	harness.Check(r.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(secret.Data["ca.crt"])
	replica.Client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{
		RootCAs: roots, ServerName: r.Name + "." + r.Namespace + ".svc",
	}
}

// AwaitLead waits until the replica has taken the leader's Lease.
func (p *Replica) AwaitLead(t harness.T) {
	t.Helper()
	p.WaitLog(t, "Successfully acquired lease")
}

// Cut ends the replica's link to the apiserver. The apiserver can still call it.
func (p *Replica) Cut() {
	p.link.Reset()
}

// Mend undoes Cut.
func (p *Replica) Mend() {
	p.link.Route(p.apiserver)
}

// Stop ends the replica as a kubelet does.
func (p *Replica) Stop(t harness.T) {
	t.Helper()
	p.Signal(t, syscall.SIGTERM)
	if code := p.Wait(t); code != 0 {
		t.Fatalf("the replica's exit code is %d", code)
	}
	if p.deletePod != nil {
		p.deletePod()
	}
}
