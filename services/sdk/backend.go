// Package sdk turns Go functions into an admitgate backend.
//
// A [Handler] pairs a function with the requests that it wants, which is all
// that the gateway needs to route to it:
//
//	func main() {
//		sdk.New(sdk.Validator(sdk.Resource("", "v1", "pods"), checkPod)).Main()
//	}
//
// A function answers with a [Verdict]. An error is a failure, which the
// operator's failure policy may ignore: never use one to deny.
package sdk

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	kjson "sigs.k8s.io/json"
)

// Backend is a set of handlers, ready to be served.
type Backend struct {
	// Logger receives the backend's own events, never an object or a handler's
	// error. If nil, they go to standard error as JSON.
	Logger *slog.Logger
	// DenyOversize denies, unread, an object that would take over 48 MiB once decoded,
	// which none does that etcd can store and a person would write. Without it such a
	// request runs alone, and can still take more memory than the process has.
	DenyOversize bool
	// Streaming serves calls over open streams too, for an AdmissionBackend with
	// grpc.streaming. Those calls pass gRPC's stream interceptors, not its unary ones.
	Streaming bool
	// ReuseAnswers lets the gateway reuse an answer for that long, up to 10 minutes. It promises that the
	// handlers have no side effect, and that they answer by their params, their [Match.Reads], the
	// namespace, the resource and the operation alone. See [Request.Anonymous] and [Handler.NotReusable].
	ReuseAnswers time.Duration
	// Ready, if set, says whether the handlers have the data that they need, as an informer's
	// HasSynced does. While it says no, health is NOT_SERVING, and each review fails without
	// reaching a handler. It is called for each review, concurrently, and must not block.
	Ready func() bool

	setup func(params []byte) ([]Handler, error)
}

// New returns a backend that takes no params.
//
// Every handler that covers a request is called, in the order given. Handlers
// must be safe for concurrent use.
func New(handlers ...Handler) *Backend {
	return NewWithParams(func(struct{}) ([]Handler, error) { return handlers, nil })
}

// NewWithParams returns a backend whose handlers, and so its rules, follow from
// the params of each AdmissionBackend that points to it.
//
// Params are decoded strictly into P, and absent params are P's zero value.
// Setup runs once for each distinct params, so it is the place to check and to
// compile them. Its error refuses them, and is shown to the operator. Results are
// kept up to 64 MiB: see [Handler.WithMemory].
func NewWithParams[P any](setup func(params P) ([]Handler, error)) *Backend {
	return &Backend{setup: func(data []byte) ([]Handler, error) {
		var params P
		if len(data) > 0 {
			faults, err := kjson.UnmarshalStrict(data, &params)
			if err := errors.Join(append(faults, err)...); err != nil {
				return nil, fmt.Errorf("params: %w", err)
			}
		}
		return setup(params)
	}}
}
