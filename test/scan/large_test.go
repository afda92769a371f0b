package scan

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/services/sdk"
)

func TestMoreThanAPage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "pages")
	config := rest.CopyConfig(f.Config)
	config.QPS = -1
	quotas := kubernetes.NewForConfigOrDie(config).CoreV1().ResourceQuotas(f.namespace)
	const count = 520
	for i := range count {
		_, err := quotas.Create(t.Context(),
			&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("q%03d", i)}}, metav1.CreateOptions{})
		harness.Check(t, err)
	}

	t.Run("the continue token expires", func(t *testing.T) {
		var expired atomic.Bool
		kubeconfig := f.proxy(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
			if r.URL.Query().Get("continue") == "" || expired.Load() {
				apiserver.ServeHTTP(w, r)
				return
			}
			// The request for the second page is held until the apiserver refuses it.
			var reply *httptest.ResponseRecorder
			err := wait.PollUntilContextCancel(r.Context(), 100*time.Millisecond, true,
				func(context.Context) (bool, error) {
					reply = httptest.NewRecorder()
					apiserver.ServeHTTP(reply, r)
					return reply.Code == http.StatusGone, nil
				})
			expired.Store(err == nil)
			relay(w, reply)
		})
		ends := validation("ends", rule("/v1/resourcequotas"), "!(object.metadata.name in ['q000', 'q519'])")
		r := wantResults(t, f.scan(chartCEL.Manifest("quota", validations(ends)), "-o=json", "--kubeconfig",
			kubeconfig), 1,
			"quota ends ResourceQuota/q000 denied", "quota ends ResourceQuota/q519 denied")
		if !expired.Load() || r.Objects != count {
			t.Errorf("read %d objects, and the token expired: %v", r.Objects, expired.Load())
		}
	})

	t.Run("a backend that hangs is not waited for each time", func(t *testing.T) {
		hung := harness.StartScripted(t).Manifest("hung", "timeout: 1s", "mode: Warn",
			"params: {hang: true, rules: ["+rule("/v1/resourcequotas")+"]}")
		want(t, f.scan(hung), 2, "hung Warn 0 0 0 520", "circuit_open")
	})

	t.Run("calls are bounded, and progress is shown", func(t *testing.T) {
		const concurrency = 3
		var inFlight atomic.Int32
		full := make(chan struct{})
		fill := sync.OnceFunc(func() { close(full) })
		counting := sdk.New(sdk.RawValidator(sdk.Resource("", "v1", "resourcequotas"),
			func(ctx context.Context, _ *sdk.Request) (sdk.Verdict, error) {
				calls := inFlight.Add(1)
				defer inFlight.Add(-1)
				if calls > concurrency {
					return sdk.Deny(metav1.Status{Message: "too many"}), nil
				}
				if calls == concurrency {
					fill()
				}
				select {
				case <-full:
					time.Sleep(time.Millisecond) // so that calls overlap
				case <-ctx.Done():
				}
				return sdk.Allow(), ctx.Err()
			}))
		server := &harness.Backend{Address: harness.Serve(t, counting).Target()}
		var terminal strings.Builder
		clean, err := gateway.Scan(t.Context(), gateway.ScanOptions{
			Kubeconfig: gateway.Kubeconfig{File: f.Kubeconfig},
			Namespace:  f.namespace, Output: "table", Concurrency: concurrency,
			Terminal: &terminal,
			Backends: harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"),
				server.Manifest("counting", patient)),
		}, io.Discard)
		if !clean || err != nil {
			t.Errorf("clean: %v, %v", clean, err)
		}
		harness.WantText(t, terminal.String(), "\r\x1b[K1 objects, at resourcequotas (1 of 1)\r")
	})
}
