package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/observe/replicas"
	"github.com/admitgate/admitgate/gateway/internal/observe/status"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// statusTimeout is how long a silent replica delays the report on the others.
const statusTimeout = 15 * time.Second

// StatusOptions are the flags and the argument of admitgate status.
type StatusOptions struct {
	Target Target
	Output string
}

// Status prints the backends of running gateways. It prints what the others say before it returns the error of a
// replica that gave no answer.
func Status(ctx context.Context, options StatusOptions, stdout, stderr io.Writer) error {
	write := map[string]func(io.Writer, *gatewayv1.StatusReport) error{
		"text": status.WriteText, "json": status.WriteJSON,
	}[options.Output]
	if write == nil {
		return fmt.Errorf("--output must be text or json, not %q", options.Output)
	}
	found, _, err := options.Target.find(ctx, stderr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	answers := make([]*gatewayv1.Replica, len(found))
	errs := make([]error, len(found))
	replicas.Each(found, func(i int, replica replicas.Replica) {
		answers[i] = &gatewayv1.Replica{Name: replica.Name}
		err := replica.Use(func(client gatewayv1.GatewayServiceClient) (err error) {
			answers[i].State, err = client.ListBackends(ctx, &gatewayv1.ListBackendsRequest{})
			return err
		})
		if err != nil {
			answers[i].Error = err.Error()
			errs[i] = named(replica, err)
		}
	})
	if slices.Contains(errs, nil) {
		errs = append(errs, write(stdout, status.Merge(answers)))
	}
	return errors.Join(errs...)
}
