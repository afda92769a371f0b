package sdk_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk"
)

func TestOnlyABackendThatDescribesReuseConfirmsIt(t *testing.T) {
	plain := answer(sdk.Allow(), nil)
	lookingUp := sdk.RawValidator(pods().Include(sdk.IncludeCluster),
		func(context.Context, *sdk.Request) (sdk.Verdict, error) { return sdk.Allow(), nil })
	for name, c := range map[string]struct {
		period time.Duration
		second sdk.Handler
		millis int64
		whyNot string
	}{
		"undeclared":   {0, plain, 0, ""},
		"declared":     {time.Minute, plain, 60_000, ""},
		"no reason":    {time.Minute, plain.NotReusable(""), 60_000, ""},
		"taken back":   {time.Minute, plain.NotReusable("it reads the user"), 0, "it reads the user"},
		"only vetoed":  {0, plain.NotReusable("it reads the user"), 0, "it reads the user"},
		"with look-up": {time.Minute, lookingUp, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			backend := sdk.New(plain, c.second)
			backend.ReuseAnswers = c.period
			client := serve(t, backend)
			d, err := client.Describe(t.Context(), &backendv1.DescribeRequest{})
			harness.Check(t, err)
			if d.GetReuseMillis() != c.millis || d.GetWhyNotReusable() != c.whyNot {
				t.Errorf("it describes %d ms and %q", d.GetReuseMillis(), d.GetWhyNotReusable())
			}
			for _, anonymous := range []bool{false, true} {
				request := podRequest(t, "{}")
				request.Anonymous = anonymous
				request.ClusterGranted = true
				reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{Request: request})
				if anonymous && c.whyNot != "" {
					harness.WantText(t, fmt.Sprint(err), "FailedPrecondition", c.whyNot)
					continue
				}
				harness.Check(t, err)
				if v := reply.GetVerdict(); v.GetAllow() == nil || v.GetReusable() != (anonymous && c.millis > 0) {
					t.Errorf("anonymous=%t gives %v", anonymous, v)
				}
			}
		})
	}
}
