package replicas

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/gateway/internal/observe/api"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// relistEvery is how often a follower looks for new Pods, and tries again those that it has lost.
const relistEvery = 2 * time.Second

// CaptureReader reads the captures of replicas. It remembers its place in each, and so returns no capture twice.
type CaptureReader struct {
	Backend string
	Denied  bool
	// Note takes a line for the user. Several goroutines call it.
	Note func(string)

	cursors sync.Map // by the replica's name
}

// Show takes a capture. Several goroutines may call it.
type Show func(*gatewayv1.Capture) error

// Kept returns the captures that a replica has now. With an error it returns those that it has got.
func (r *CaptureReader) Kept(ctx context.Context, replica Replica) (captures []*gatewayv1.Capture, err error) {
	err = r.read(ctx, replica, false, func(c *gatewayv1.Capture) error {
		captures = append(captures, c)
		return nil
	})
	return captures, err
}

// Follow shows a replica's new captures, until ctx ends or the replica gives no answer.
func (r *CaptureReader) Follow(ctx context.Context, replica Replica, show Show) error {
	if err := r.read(ctx, replica, true, show); ctx.Err() == nil {
		return err
	}
	return nil
}

// FollowPods shows the new captures of all replicas, also of those that start later, until ctx ends or show fails.
// It notes each problem with a replica once, and goes on trying.
func (r *CaptureReader) FollowPods(ctx context.Context, pods *Pods, show Show) error {
	followers, ctx := errgroup.WithContext(ctx)
	var following, problems sync.Map // by the replica's name, and "" for the list of Pods
	noteOnce := func(name string, err error) {
		if err == nil || ctx.Err() != nil {
			problems.Delete(name)
		} else if last, _ := problems.Swap(name, err.Error()); last != err.Error() {
			r.Note(err.Error())
		}
	}
	for ctx.Err() == nil {
		found, err := pods.List(ctx)
		noteOnce("", err)
		for _, replica := range found {
			if _, isFollowed := following.Swap(replica.Name, true); isFollowed {
				continue
			}
			followers.Go(func() (showErr error) {
				defer following.Delete(replica.Name)
				err := r.Follow(ctx, replica, func(c *gatewayv1.Capture) error {
					noteOnce(replica.Name, nil)
					showErr = show(c)
					return showErr
				})
				if err != nil && showErr == nil {
					noteOnce(replica.Name, fmt.Errorf("%s: %w", replica.Name, err))
				}
				return showErr
			})
		}
		select {
		case <-ctx.Done():
		case <-time.After(relistEvery):
		}
	}
	return followers.Wait()
}

// read shows the captures after the replica's cursor. With wait it returns only with an error.
func (r *CaptureReader) read(ctx context.Context, replica Replica, wait bool, show Show) error {
	return replica.Use(func(client gatewayv1.GatewayServiceClient) error {
		for {
			page, err := r.nextPage(ctx, client, replica, wait)
			if err != nil {
				return err
			}
			if missed := page.GetMissed(); missed > 0 {
				r.Note(fmt.Sprintf("Missed %d: too large for --capture-bytes, or dropped to make room, on %s.", missed,
					replica.Name))
			}
			for _, c := range page.GetCaptures() {
				if replica.InPod {
					c.Replica = replica.Name
				}
				if err := show(c); err != nil {
					return err
				}
			}
			r.cursors.Store(replica.Name, page.GetCursor())
			if !page.GetMore() && !wait {
				return nil
			}
		}
	})
}

func (r *CaptureReader) nextPage(
	ctx context.Context, client gatewayv1.GatewayServiceClient, replica Replica, wait bool,
) (*gatewayv1.ListCapturesResponse, error) {
	cursor, _ := r.cursors.LoadOrStore(replica.Name, "")
	call, cancel := context.WithTimeout(ctx, 2*api.CaptureWait) // The second half is for a large page on a slow link.
	defer cancel()
	page, err := client.ListCaptures(call, &gatewayv1.ListCapturesRequest{
		Backend: r.Backend, Denied: r.Denied, Cursor: cursor.(string), Wait: wait,
	})
	switch code := status.Code(err); {
	case code == codes.InvalidArgument && cursor != "":
		r.Note(replica.Name + " has restarted, and has lost its earlier captures.")
		r.cursors.Delete(replica.Name)
		return r.nextPage(ctx, client, replica, wait)
	case code == codes.Unimplemented:
		return nil, errors.New("it has no captures: it is a gateway of an older release, or not a gateway's API")
	case code == codes.FailedPrecondition:
		return nil, errors.New(verdict.Line(status.Convert(err).Message(), maxError))
	}
	return page, err
}
