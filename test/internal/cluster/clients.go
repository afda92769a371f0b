package cluster

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/admitgate/admitgate/internal/harness"
)

// Command returns a program, such as kubectl, helm or kube-controller-manager,
// from beside kube-apiserver or else from PATH. It knows only this cluster, and
// has a private home.
func (c *Cluster) Command(name string, args ...string) harness.Command {
	path := filepath.Join(os.Getenv(assetsVariable), name)
	if _, err := os.Stat(path); err != nil {
		path = name
	}
	gcPercent := clientGC
	if strings.HasPrefix(name, "kube-") {
		gcPercent = serverGC
	}
	return harness.Command{Path: path, Args: args, Env: append(runtimeSettings(gcPercent),
		"HOME="+c.home, "KUBECONFIG="+c.Kubeconfig,
		"XDG_CACHE_HOME=", "XDG_CONFIG_HOME=", "XDG_DATA_HOME=", "KUBERNETES_SERVICE_HOST=",
	)}
}

// Kubectl runs kubectl as an administrator.
func (c *Cluster) Kubectl(t harness.T, args ...string) harness.Result {
	t.Helper()
	return c.Command("kubectl", args...).Run(t)
}

// KubectlWith runs kubectl on a manifest: it adds "-f -" to the arguments.
func (c *Cluster) KubectlWith(t harness.T, manifest string, args ...string) harness.Result {
	t.Helper()
	command := c.Command("kubectl", append(args, "-f", "-")...)
	command.Stdin = manifest
	// An older kubectl takes YAML that starts with a brace for JSON.
	if start := strings.TrimSpace(manifest); strings.HasPrefix(start, "{") && !strings.HasPrefix(start, `{"`) {
		command.Stdin = "---\n" + manifest
	}
	return command.Run(t)
}

// Helm runs helm as an administrator.
func (c *Cluster) Helm(t harness.T, args ...string) harness.Result {
	t.Helper()
	return c.Command("helm", args...).Run(t)
}

// Can reports whether a user has a right, as `kubectl auth can-i` does.
func (c *Cluster) Can(t harness.T, user string, right authorizationv1.ResourceAttributes) bool {
	t.Helper()
	review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(context.Background(),
		&authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &right},
		}, metav1.CreateOptions{})
	harness.Check(t, err)
	return review.Status.Allowed
}

// KubeconfigFor returns the path of a kubeconfig with the token, and so with
// only the rights, of an existing ServiceAccount.
func (c *Cluster) KubeconfigFor(t harness.T, namespace, serviceAccount string) string {
	t.Helper()
	token, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(context.Background(), serviceAccount,
		&authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	harness.Check(t, err)
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	harness.Check(t, err)
	for user := range config.AuthInfos {
		config.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Check(t, clientcmd.WriteToFile(*config, path))
	return path
}
