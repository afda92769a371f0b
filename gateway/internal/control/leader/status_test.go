package leader

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
)

func TestLockOutRisk(t *testing.T) {
	const pods = `roles: [Validator], rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`
	for fields, want := range map[string]bool{
		"grpc: {address: 'a.team.svc:9000'}":                                  true,
		"grpc: {address: 'a.team:9000'}":                                      true,
		"grpc: {address: 'a-0.a.team.svc.cluster.local:9000'}":                true,
		"grpc: null, webhook: {service: {namespace: team, name: a}}, " + pods: true,
		"grpc: {address: 'a.admitgate.svc:9000'}":                             false,
		"grpc: {address: 'a:9000'}":                                           false,
		"grpc: {address: '127.0.0.1:9000'}":                                   false,
		"grpc: {address: 'a.team.svc:9000'}, mode: Warn":                      false,
		`grpc: {address: 'a.team.svc:9000'}, rules: [{apiGroups: [apps], apiVersions: [v1], resources: ["*"], operations: ["*"]}]`: false,
	} {
		b := fake.New("a", fields, nil)
		f := facts{routing: &reconcile.Routing{}, exemptNamespaces: []string{"admitgate"}}
		if got := meta.IsStatusConditionTrue(f.warnings(b), apis.LockOutRisk); got != want {
			t.Errorf("%s: the risk is %t", fields, got)
		}
	}
}
