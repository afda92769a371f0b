package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The defaults of CheckOptions, which are those of the API too.
const (
	DefaultCheckNamespace = check.DefaultNamespace
	DefaultCheckUser      = check.DefaultUser
	DefaultCheckGroup     = check.DefaultGroup
)

// CheckOptions are the flags and arguments of admitgate check.
type CheckOptions struct {
	Backends  string
	Files     []string
	Output    string
	Explain   bool
	Namespace string
	User      string
	Groups    []string
	Dial      DialOptions
}

// Check decides the objects in some files, prints the result, and reports
// whether all were allowed. A fail-closed failure is an error, not a denial.
func Check(ctx context.Context, options CheckOptions, stdin io.Reader, stdout io.Writer) (allowed bool, err error) {
	if options.Output != "text" && options.Output != "json" {
		return false, fmt.Errorf("--output must be text or json, not %q", options.Output)
	}
	configs, err := (&apis.Files{Path: options.Backends}).Load()
	if err != nil {
		return false, err
	}
	if len(configs) == 0 {
		return false, fmt.Errorf("%s holds no Backend", options.Backends)
	}
	documents, err := manifest.ReadFiles(options.Files, stdin)
	if err != nil {
		return false, err
	}

	log := slog.New(slog.DiscardHandler)
	dial, err := newDialer(options.Dial, nil, "", log)
	if err != nil {
		return false, err
	}
	state, stop := describeAll(ctx, reconcile.Options{Dial: dial, Log: log}, configs)
	defer stop()
	if !state.Ready {
		return false, errors.Join(state.Held, ctx.Err())
	}
	simulation := review.Simulation{Namespace: options.Namespace, User: &backendv1.UserInfo{Username: options.User, Groups: options.Groups}}
	report, err := check.Run(ctx, state.Backends, simulation, documents)
	if err != nil {
		return false, err
	}
	write := report.WriteText
	if options.Output == "json" {
		write = report.WriteJSON
	} else if options.Explain {
		write = report.WriteExplanation
	}
	return report.Allowed, errors.Join(write(stdout), report.Err())
}

// describeAll connects to the backends, and returns once each has been asked to describe itself.
func describeAll(ctx context.Context, options reconcile.Options, configs []*apis.AdmissionBackend) (state reconcile.State, stop func()) {
	settled := make(chan reconcile.State, 1)
	options.Publish = func(state reconcile.State) {
		if (state.Ready || state.Held != nil) && len(settled) == 0 {
			settled <- state
		}
	}
	backends := reconcile.New(options)
	backends.Set(configs)
	select {
	case state = <-settled:
	case <-ctx.Done():
	}
	return state, backends.Close
}
