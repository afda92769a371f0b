package install

import (
	"strings"
	"testing"
)

func TestTheGatewayWritesEventsByDefaultOnlyIfItChecksItsCallers(t *testing.T) {
	t.Parallel()
	const unchecked = "gateway.refusePodCallers=false"
	for values, want := range map[string]bool{
		"gateway.replicas=2":   true,
		"gateway.events=false": false,
		unchecked:              false,
		unchecked + ",certificates.clientCA.configMap=ca": true,
		unchecked + ",gateway.events=true":                true,
	} {
		objects := render(t, values)
		hasFlag := strings.Contains(objects["Deployment/gate"], `"--events"`)
		hasRight := strings.Contains(objects["ClusterRole/gate"], `"events"`)
		if hasFlag != want || hasRight != want {
			t.Errorf("%s: the flag is %v and the right is %v, want %v", values, hasFlag, hasRight, want)
		}
	}
}
