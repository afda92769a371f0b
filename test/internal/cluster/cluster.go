// Package cluster runs a real etcd and kube-apiserver, and kubectl and helm
// against them. There is no kubelet, so no Pod runs.
package cluster

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/admitgate/admitgate/internal/harness"
)

const assetsVariable = "KUBEBUILDER_ASSETS"

// Cluster is a running control plane, with RBAC and ServiceAccount tokens. Its
// Services get addresses on loopback, where a local process can listen.
type Cluster struct {
	Config     *rest.Config // an administrator's
	Kubeconfig string       // the path of a file with the same rights
	// These have the same rights and no rate limit. They cost far less CPU than kubectl.
	Client  *kubernetes.Clientset
	Dynamic dynamic.Interface
	Objects Objects

	environment *envtest.Environment
	home        string
}

// Start runs a control plane for one test. The flags are more arguments for
// kube-apiserver, each as "--name=value".
func Start(t testing.TB, flags ...string) *Cluster {
	t.Helper()
	harness.Tool(t, assetsVariable)
	c, err := start(flags)
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, c.stop()) })
	return c
}

// Shared is a control plane for all the tests of a package, which starts when
// the first one asks for it. TestMain must call its Run.
type Shared struct {
	// Flags are as for Start.
	Flags []string

	once    sync.Once
	cluster *Cluster
	err     error
}

// Get returns the control plane.
func (s *Shared) Get(t testing.TB) *Cluster {
	t.Helper()
	harness.Tool(t, assetsVariable)
	s.once.Do(func() { s.cluster, s.err = start(s.Flags) })
	harness.Check(t, s.err)
	return s.cluster
}

// Run runs the tests, stops the control plane, and returns the exit code.
func (s *Shared) Run(m *testing.M) int {
	code := m.Run()
	return max(code, s.Stop())
}

// Stop stops the control plane, and returns an exit code. A package with more than one calls it in place of Run.
func (s *Shared) Stop() int {
	if s.cluster != nil {
		if err := s.cluster.stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping the control plane:", err)
			return 1
		}
	}
	return 0
}

func start(flags []string) (*Cluster, error) {
	log.SetLogger(klog.Background()) // without one, envtest prints a stack trace
	home, err := os.MkdirTemp("", "admitgate-cluster-")
	if err != nil {
		return nil, err
	}
	log := &harness.Log{}
	etcdPath, etcdErr := tethered(home, "etcd")
	apiserverPath, err := tethered(home, "kube-apiserver")
	if err := errors.Join(etcdErr, err); err != nil {
		return nil, err
	}
	etcd := &envtest.Etcd{Path: etcdPath, Out: log, Err: log}
	// Envtest sets this only for an etcd whose help lists it. A slow disk would otherwise stall every write.
	etcd.Configure().Set("unsafe-no-fsync", "true")
	// The apiserver verifies a client certificate anew for each request, which a token spares it.
	token, tokenFile := rand.Text(), filepath.Join(home, "tokens.csv")
	if err := os.WriteFile(tokenFile, []byte(token+",admin,,system:masters\n"), 0o600); err != nil {
		return nil, err
	}
	apiserver := &envtest.APIServer{Path: apiserverPath, Out: log, Err: log}
	for _, argument := range append([]string{
		"--service-cluster-ip-range=127.96.0.0/16",
		// So that it needs no address but loopback, which Endpoints cannot hold.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--audit-log-path=" + filepath.Join(home, "audit.log"), "--token-auth-file=" + tokenFile,
	}, flags...) {
		name, value, _ := strings.Cut(strings.TrimPrefix(argument, "--"), "=")
		apiserver.Configure().Set(name, value)
	}
	c := &Cluster{home: home, Kubeconfig: filepath.Join(home, "kubeconfig"), environment: &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{Etcd: etcd, APIServer: apiserver},
		UseExistingCluster:       new(false), // whatever USE_EXISTING_CLUSTER says
		ControlPlaneStartTimeout: harness.Patience,
		ControlPlaneStopTimeout:  harness.Patience,
	}}
	if c.Config, err = c.environment.Start(); err == nil {
		err = os.WriteFile(c.Kubeconfig, c.environment.KubeConfig, 0o600)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the control plane: %w\n%s", err, log), c.stop())
	}
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = token
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	c.Client = kubernetes.NewForConfigOrDie(config)
	c.Dynamic = dynamic.NewForConfigOrDie(config)
	c.Objects = newObjects(c.Client)
	return c, nil
}

// AuditLog returns what --audit-policy-file has had the apiserver log. Its last line may be half written.
func (c *Cluster) AuditLog(t testing.TB) []byte {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(c.home, "audit.log"))
	harness.Check(t, err)
	return log
}

func (c *Cluster) stop() error {
	return errors.Join(c.environment.Stop(), os.RemoveAll(c.home))
}

// These are values of GOGC. A client keeps so little that most end before their first collection.
const serverGC, clientGC = 300, 1000

// runtimeSettings returns the environment in which Kubernetes' programs use the least CPU: they collect garbage
// rarely, and wake no second thread for each request. A benchmark measures them with their defaults.
func runtimeSettings(gcPercent int) []string {
	if bench := flag.Lookup("test.bench"); bench != nil && bench.Value.String() != "" {
		return nil
	}
	return []string{fmt.Sprint("GOGC=", gcPercent), "GOMAXPROCS=1"}
}

// tethered returns a script that runs a program of the control plane, and notes
// its id and arguments for a restart. Envtest leaves its children running when a
// test panics or is interrupted, which util-linux's setpriv can prevent. Envtest
// first searches the program's help for flags that do not matter here, so the script prints none.
func tethered(dir, name string) (string, error) {
	var tether string
	if exec.Command("setpriv", "--pdeathsig", "KILL", "true").Run() == nil {
		tether = "setpriv --pdeathsig KILL"
	}
	script := filepath.Join(dir, name)
	text := fmt.Sprintf(`#!/bin/sh
[ "$1" = --help ] && exit
printf '%%s\n' $$ "$@" > "$0.started"
%s exec %s "$%s/%s" "$@"
`, strings.Join(runtimeSettings(serverGC), " "), tether, assetsVariable, name)
	return script, os.WriteFile(script, []byte(text), 0o700)
}

// RestartAPIServer kills kube-apiserver, and starts it again on the same etcd. It does not wait until that is ready.
func (c *Cluster) RestartAPIServer(t harness.T) *harness.Process {
	t.Helper()
	script := filepath.Join(c.home, "kube-apiserver")
	started, err := os.ReadFile(script + ".started")
	harness.Check(t, err)
	lines := strings.Split(strings.TrimSpace(string(started)), "\n")
	pid, err := strconv.Atoi(lines[0])
	harness.Check(t, err)
	harness.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	harness.Eventually(t, func() error {
		if syscall.Kill(pid, 0) == nil {
			return errors.New("kube-apiserver still runs")
		}
		return nil
	})
	return harness.Command{Path: script, Args: lines[1:]}.Start(t)
}
