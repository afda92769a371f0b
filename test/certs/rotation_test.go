package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

const (
	name        = "admitgate"
	serviceHost = "admitgate.admitgate.svc"
)

// release is the installed chart, with replicas that run on its arguments and its
// ServiceAccount's token, behind a stand-in for kube-proxy.
type release struct {
	*cluster.Cluster
	t         *testing.T
	args      []string
	service   *harness.Relay
	endpoints atomic.Pointer[[]*harness.Gateway]
}

func install(t *testing.T, values string, args ...string) *release {
	t.Helper()
	r := &release{Cluster: cluster.Start(t), t: t}
	r.Helm(t, "install", name, harness.Path(t, "deploy/helm/admitgate"), "--namespace", name, "--create-namespace",
		"--disable-openapi-validation", // It is most of helm's CPU, and test/install runs with it.
		"--set", "image.repository=example.com/admitgate,service.port=8443,"+values).OK(t)
	r.AwaitCRDs(t)
	r.Objects.Apply(t, harness.StartScripted(t).Manifest("mark", "timeout: 20s",
		`rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]`,
		`params: {roles: [Mutator, Validator], patch: [{op: add, path: /data, value: {seen: "yes"}}]}`)).OK(t)
	deployment, err := r.Client.AppsV1().Deployments(name).Get(t.Context(), name, metav1.GetOptions{})
	harness.Check(t, err)
	r.args = slices.Concat(deployment.Spec.Template.Spec.Containers[0].Args[1:], args,
		[]string{"--kubeconfig", r.KubeconfigFor(t, name, name), "--listen", harness.AnyPort, "--cert-overlap", "5s"})

	service, err := r.Client.CoreV1().Services(name).Get(t.Context(), name, metav1.GetOptions{})
	harness.Check(t, err)
	r.service = harness.StartRelay(t, service.Spec.ClusterIP+":8443")
	r.route()
	return r
}

func (r *release) start() *harness.Gateway {
	r.t.Helper()
	return harness.StartGateway(r.t, harness.GatewayOptions{NoCertDir: true, Unready: true, Args: r.args})
}

// route sends new connections to the given replicas, once they are ready.
func (r *release) route(replicas ...*harness.Gateway) {
	r.t.Helper()
	var addresses []string
	for _, g := range replicas {
		g.WaitReady(r.t)
		addresses = append(addresses, g.Address)
	}
	r.service.Route(addresses...)
	r.endpoints.Store(&replicas)
}

func (r *release) write() error {
	made, err := r.Client.CoreV1().ConfigMaps("default").Create(r.t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "w-"}}, metav1.CreateOptions{})
	if err == nil && made.Data["seen"] == "" {
		return errors.New("a write passed the gateway by")
	}
	return err
}

func (r *release) registered() ([]byte, error) {
	configurations := r.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	c, err := configurations.Get(r.t.Context(), name, metav1.GetOptions{})
	if err != nil || len(c.Webhooks) == 0 {
		return nil, errors.Join(err, errors.New("nothing is registered"))
	}
	return c.Webhooks[0].ClientConfig.CABundle, nil
}

// handshake does what the apiserver would on a new connection. Its old ones would hide a wrong certificate.
func (r *release) handshake() error {
	bundle, err := r.registered()
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	for _, g := range *r.endpoints.Load() {
		conn, err := tls.Dial("tcp", g.Address, &tls.Config{RootCAs: roots, ServerName: serviceHost})
		if err != nil {
			return err
		}
		_ = conn.Close()
	}
	return nil
}

// keepWriting makes steady writes and handshakes beside the test, from the time that the first ones pass.
func (r *release) keepWriting() *harness.Repeater {
	r.t.Helper()
	harness.Eventually(r.t, func() error { return errors.Join(r.write(), r.handshake()) })
	return harness.Repeat(r.t, 25*time.Millisecond, r.write, r.handshake)
}

func (r *release) awaitRegistered(what string, good func(bundle []byte) bool) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		if bundle, err := r.registered(); err != nil || !good(bundle) {
			return errors.Join(fmt.Errorf("the registered bundle is not %s", what), err)
		}
		return nil
	})
}

func TestRotationAndRollingRestartLoseNoWrite(t *testing.T) {
	t.Parallel()
	r := install(t, "certificates.mode=selfManaged")
	replicas := []*harness.Gateway{r.start(), r.start()}
	r.route(replicas...)
	defer r.keepWriting().Stop()

	first, err := r.registered()
	harness.Check(t, err)
	var issued int
	harness.Eventually(t, func() error { // The log is written a moment after the event.
		if issued = len(replicas[0].Log.Find("certificate Secret written")) +
			len(replicas[1].Log.Find("certificate Secret written")); issued == 0 {
			return errors.New("no replica has written the Secret")
		}
		return nil
	})
	if cas := bytes.Count(first, []byte("BEGIN")); cas != 1 || issued != 1 {
		t.Errorf("two replicas made %d CAs in %d writes", cas, issued)
	}
	if left := time.Until(time.Unix(int64(replicas[1].Metric(t, expiry, "certificate", "serving")),
		0)); left.Round(24*time.Hour) != 365*24*time.Hour {
		t.Errorf("the certificate expires in %v, want a year", left)
	}

	// Both replicas, and so the leader, are replaced in the middle of the rotation.
	r.Kubectl(t, "annotate", "secret", name+"-tls", "--namespace", name, "admitgate.io/rotate=now").OK(t)
	for i, old := range replicas {
		replicas = slices.Clone(replicas)
		replicas[i] = r.start()
		r.route(replicas...)
		old.Signal(t, syscall.SIGTERM)
		if code := old.Wait(t); code != 0 {
			t.Errorf("a replica ended with %d", code)
		}
	}
	r.awaitRegistered("the new CA alone", func(bundle []byte) bool {
		return bytes.Count(bundle, []byte("BEGIN")) == 1 && !bytes.Equal(bundle, first)
	})
	harness.Check(t, errors.Join(r.handshake(), r.write()))
}

func TestBundleMayChangeBeforeOrAfterTheCertificate(t *testing.T) {
	t.Parallel()
	first, second, third := harness.NewCA(t), harness.NewCA(t), harness.NewCA(t)
	dir := first.Issue(t, t.TempDir(), serviceHost)
	r := install(t, "certificates.mode=serviceCA", "--cert-dir", dir)
	publish := func(ca *harness.CA) {
		r.Objects.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: openshift-service-ca.crt, "+
			"namespace: %s}, data: {service-ca.crt: %q}}", name, ca.PEM)).OK(t)
	}
	publish(first)
	g := r.start()
	r.route(g)
	defer r.keepWriting().Stop()

	publish(second)
	r.awaitRegistered("both CAs", func(bundle []byte) bool {
		return bytes.Contains(bundle, first.PEM) && bytes.Contains(bundle, second.PEM)
	})
	second.Issue(t, dir, serviceHost)
	r.awaitRegistered("the second CA", func(bundle []byte) bool { return bytes.Equal(bundle, second.PEM) })

	third.Issue(t, dir, serviceHost)
	harness.Eventually(t, func() error {
		if !strings.Contains(g.Log.String(), "a new certificate waits for its CA") {
			return errors.New("the gateway has not said that it holds the certificate back")
		}
		return nil
	})
	publish(third)
	r.awaitRegistered("the third CA", func(bundle []byte) bool { return bytes.Equal(bundle, third.PEM) })
	harness.Check(t, errors.Join(r.handshake(), r.write()))
}
