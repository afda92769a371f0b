package languages

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var restarts = flag.Int("restarts", 4, "how often the backend of each SDK is replaced under load")

// tableBackend returns a fail-closed AdmissionBackend whose validator of ConfigMaps takes the steps.
func tableBackend(name, address, steps string) string {
	return (&harness.Backend{Address: address}).Manifest(name, "timeout: 20s", "failurePolicy: Fail",
		"params: {handlers: [{resources: [configmaps], do: ["+steps+"]}]}")
}

// byName spells a loopback address in another way. A Backend with it shares no connection, and so no call.
func byName(address string) string {
	return strings.Replace(address, "127.0.0.1", "localhost", 1)
}

// behindAPIServer puts Backends in force for a new namespace. It returns a function that creates the ConfigMap with a
// number there, which is no dry run.
func behindAPIServer(t *testing.T, namespace, backends string) (create func(number int64) error) {
	c := shared.Get(t)
	c.ValidateWith(t, harness.StartGateway(t, harness.GatewayOptions{Backends: backends}), namespace)
	return func(number int64) error {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(number)}}
		_, err := c.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), object, metav1.CreateOptions{})
		return err
	}
}

// writeDuring calls create from several clients while action runs, and returns the refusals.
// Each client numbers its writes from sent.
func writeDuring(create func(int64) error, sent *atomic.Int64, action func()) []error {
	const clients = 16
	var (
		all      sync.WaitGroup
		mu       sync.Mutex
		done     atomic.Bool
		refusals []error
	)
	defer done.Store(true) // The action may end the test.
	for range clients {
		all.Go(func() {
			for !done.Load() {
				if err := create(sent.Add(1)); err != nil {
					mu.Lock()
					refusals = append(refusals, err)
					mu.Unlock()
				}
			}
		})
	}
	action()
	done.Store(true)
	all.Wait()
	return refusals
}

// awaitLoad waits until a replica has run its handler for some more calls, and has been sent some more shared calls.
func awaitLoad(t *testing.T, replica *harness.Backend, sharedCalls *sharedCallCounter) {
	t.Helper()
	enough := len(replica.Log.Find("side effect")) + 90
	enoughShared := sharedCalls.to(replica) + 10
	harness.Eventually(t, func() error {
		if len(replica.Log.Find("side effect")) < enough {
			return errors.New("the replica gets no calls")
		}
		if sharedCalls.to(replica) < enoughShared {
			return errors.New("the replica gets no shared calls")
		}
		return nil
	})
}

// Each restart is a step of a rollout behind a Service: the new replica takes the new connections, and then the old
// one gets SIGTERM while calls arrive. The load pauses while a replica starts, which is most of the time.
func TestRestartsUnderLoadRefuseNoWriteAndRepeatNoCall(t *testing.T) {
	inEachLanguage(t, func(t *testing.T, language string) {
		start := func() *harness.Backend { return harness.StartBackend(t, twin(t, "table", language, "--plaintext")) }
		replicas := []*harness.Backend{start()}
		service := harness.StartRelay(t, harness.AnyPort, replicas[0].Address)
		sharedCalls := countSharedCalls(service)
		// The first two share a call, and the third makes unary calls.
		backends := []string{
			tableBackend("first", service.Address, "side-effect"),
			tableBackend("second", service.Address, "side-effect"),
			tableBackend("alone", byName(service.Address), "side-effect"),
		}
		create := behindAPIServer(t, "restart-"+language, strings.Join(backends, ""))
		var sent atomic.Int64
		for i := range *restarts {
			old, next := replicas[i], start()
			replicas = append(replicas, next)
			refusals := writeDuring(create, &sent, func() {
				awaitLoad(t, old, sharedCalls)
				service.Route(next.Address)
				old.Signal(t, syscall.SIGTERM)
				if code := old.Wait(t); code != 0 {
					t.Errorf("exit code %d after SIGTERM", code)
				}
				awaitLoad(t, next, sharedCalls)
			})
			if len(refusals) > 0 {
				t.Errorf("restart %d refused %d writes, the first with: %v", i+1, len(refusals), refusals[0])
			}
		}
		last := replicas[*restarts]
		last.Signal(t, syscall.SIGTERM)
		last.Wait(t) // Its log is whole now.

		runs := map[string]int{}
		for _, replica := range replicas {
			for _, entry := range replica.Log.Find("side effect") {
				runs[entry.Text("uid")]++
			}
		}
		for uid, count := range runs {
			if count != len(backends) {
				t.Errorf("the handler ran %d times for the write %s, which has %d Backends", count, uid, len(backends))
			}
		}
		if int64(len(runs)) != sent.Load() {
			t.Errorf("the handler ran for %d of %d writes", len(runs), sent.Load())
		}
		t.Logf("%d writes during %d restarts", sent.Load(), *restarts)
	})
}

func TestACallThatItsHandlerCancelsIsNotRepeated(t *testing.T) {
	inEachLanguage(t, func(t *testing.T, language string) {
		b := harness.StartBackend(t, twin(t, "table", language, "--plaintext"))
		const steps = "side-effect, cancel"
		service := harness.StartRelay(t, harness.AnyPort, b.Address)
		sharedCalls := countSharedCalls(service)
		create := behindAPIServer(t, "cancel-"+language, tableBackend("first", service.Address, steps)+
			tableBackend("second", service.Address, steps)+tableBackend("alone", byName(service.Address), steps))
		// A gateway that is short of CPU may send the calls of a write one by one.
		writes := 0
		harness.Eventually(t, func() error {
			writes++
			harness.WantText(t, fmt.Sprint(create(1)), "failed closed: error: gRPC status")
			if sharedCalls.to(b) == 0 {
				return errors.New("no call was shared")
			}
			return nil
		})
		b.Signal(t, syscall.SIGTERM)
		b.Wait(t)
		if runs := len(b.Log.Find("side effect")); runs != 3*writes {
			t.Errorf("the handler ran %d times for 3 Backends and %d writes", runs, writes)
		}
	})
}

// About one shutdown in a thousand under load leaves a call in gRPC's queue, which then holds up the drain.
// A call whose request never comes stands in for it here. The gateway sends a call again that ends with this status.
func TestPythonEndsACallThatReachesNoHandlerLongBeforeItsDrainIsOver(t *testing.T) {
	b := harness.StartBackend(t, twin(t, "table", "python", "--plaintext"))
	conn := dial(t, b.Address)
	stuck, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true},
		backendv1.ValidatorService_Validate_FullMethodName)
	harness.Check(t, err)
	harness.Check(t, validate(t.Context(), conn, "allow", "{}")) // The server has the stuck call now.

	b.Signal(t, syscall.SIGTERM)
	err = stuck.RecvMsg(&backendv1.ValidateResponse{})
	harness.WantText(t, fmt.Sprint(err), "code = Unavailable desc = Cancelling all calls")
	b.Wait(t)
	harness.WantText(t, b.Log.String(), "ending the calls that reached no handler")
}
