package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/admitgate/admitgate/gateway/internal/observe/capture"
	"github.com/admitgate/admitgate/gateway/internal/observe/replicas"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// CaptureOptions are the flags and the argument of admitgate capture.
type CaptureOptions struct {
	Target  Target
	Backend string
	Denied  bool
	Follow  bool
	// Dir gets a file for each capture. If it is empty, they are only listed.
	Dir string
}

// Capture lists and saves the captures of running gateways, the oldest first. With Follow it goes on until ctx ends.
// A replica that gives no answer does not keep it from showing those of the others.
func Capture(ctx context.Context, options CaptureOptions, stdout, stderr io.Writer) error {
	found, pods, err := options.Target.find(ctx, stderr)
	if err != nil {
		return err
	}
	out := &capturePrinter{dir: options.Dir, stdout: stdout, stderr: stderr}
	reader := &replicas.CaptureReader{Backend: options.Backend, Denied: options.Denied, Note: out.note}
	kept := make([][]*gatewayv1.Capture, len(found))
	errs := make([]error, len(found))
	replicas.Each(found, func(i int, replica replicas.Replica) {
		captures, err := reader.Kept(ctx, replica)
		kept[i], errs[i] = captures, named(replica, err)
	})
	all := slices.Concat(kept...)
	slices.SortStableFunc(all, capture.Compare)
	for _, c := range all {
		if err := out.show(c); err != nil {
			return err
		}
	}

	switch {
	case options.Follow && ctx.Err() != nil:
		return nil
	case !slices.Contains(errs, nil):
		return errors.Join(errs...)
	case options.Follow && pods == nil:
		return reader.Follow(ctx, found[0], out.show)
	case options.Follow:
		return reader.FollowPods(ctx, pods, out.show)
	case len(all) == 0:
		out.note("No capture matches.")
	}
	return errors.Join(errs...)
}

// capturePrinter shows and saves captures. Several goroutines may use it.
type capturePrinter struct {
	dir            string
	mu             sync.Mutex
	stdout, stderr io.Writer
}

func (p *capturePrinter) note(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = fmt.Fprintln(p.stderr, text)
}

func (p *capturePrinter) show(c *gatewayv1.Capture) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	lines := capture.Describe(c)
	if p.dir != "" {
		if err := os.MkdirAll(p.dir, 0o700); err != nil {
			return fmt.Errorf("--output: %w", err)
		}
		path, err := capture.Save(p.dir, c)
		switch {
		case errors.Is(err, fs.ErrExist):
			lines = append(lines, "  left "+path+" as it is")
		case err != nil:
			return fmt.Errorf("--output: %w", err)
		default:
			lines = append(lines, "  wrote "+path)
		}
	}
	_, err := fmt.Fprintln(p.stdout, strings.Join(lines, "\n"))
	return err
}
