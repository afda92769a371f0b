package registration

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The writes in this file must get through while the gateway is down, or it could never come back.

const (
	celName      = `request.?name.orValue("")`
	celNamespace = `request.?namespace.orValue("")`
	celGroupPath = celGroup + ` + "/" + ` + celResource

	crds            = "apiextensions.k8s.io/customresourcedefinitions"
	priorityClasses = "scheduling.k8s.io/priorityclasses"
)

// bootObjects are what kube-apiserver restores as it starts, by GROUP/RESOURCE, each with
// a test that narrows it. It exits, or stays unready, if a webhook refuses one of them.
var bootObjects = map[string]string{
	"/namespaces": oneOf(celName, "default", "kube-system", "kube-public",
		"kube-node-lease"),
	"/configmaps":                             oneOf(celNamespace, "kube-system"),
	"apiregistration.k8s.io/apiservices":      "",
	"coordination.k8s.io/leases":              oneOf(celNamespace, "kube-system"),
	"networking.k8s.io/ipaddresses":           "",
	"networking.k8s.io/servicecidrs":          oneOf(celName, "kubernetes"),
	priorityClasses:                           "",
	rbacv1.GroupName + "/clusterroles":        "",
	rbacv1.GroupName + "/clusterrolebindings": "",
	rbacv1.GroupName + "/roles":               oneOf(celNamespace, "kube-system", "kube-public"),
	rbacv1.GroupName + "/rolebindings":        oneOf(celNamespace, "kube-system", "kube-public"),

	"flowcontrol.apiserver.k8s.io/flowschemas":                 "",
	"flowcontrol.apiserver.k8s.io/prioritylevelconfigurations": "",
	// By these three the gateway's own Pods find the apiserver.
	"/services":                       oneOf(celName, "kubernetes"),
	"/endpoints":                      oneOf(celName, "kubernetes"),
	"discovery.k8s.io/endpointslices": oneOf(celName, "kubernetes"),
}

// mayCover reports whether rules name a GROUP/RESOURCE or one of its subresources, or have a wildcard for it.
func mayCover(covered []*backendv1.Rule, groupResource string) bool {
	group, resource, _ := strings.Cut(groupResource, "/")
	return rules.Overlap(covered, []*backendv1.Rule{{
		ApiGroups: []string{group}, Resources: []string{resource + "/*"}, Operations: rules.Operations,
	}})
}

// exceptBootObjects returns the condition that lets the apiserver restore those objects, under its own identity. An
// Ignore entry needs it too, since its timeouts alone could make the apiserver's start fail.
func exceptBootObjects(covered []*backendv1.Rule) []registrationv1.MatchCondition {
	var objects []string
	for _, groupResource := range slices.Sorted(maps.Keys(bootObjects)) {
		if mayCover(covered, groupResource) {
			objects = append(objects, allOf(oneOf(celGroupPath, groupResource), bootObjects[groupResource]))
		}
	}
	if len(objects) == 0 {
		return nil
	}
	return []registrationv1.MatchCondition{{Name: apis.Group + "/not-booting", Expression: "!(" + allOf(
		`request.userInfo.?username.orValue("") == "system:apiserver"`,
		`"system:masters" in request.userInfo.?groups.orValue([])`,
		"("+strings.Join(objects, or)+")",
	) + ")"}}
}

// exceptMaintenance returns the condition that lets Helm upgrade and uninstall the chart's own objects outside its
// namespace. Helm 4 applies them all, changed or not. An uninstall stops the gateway first, and the entry is deleted
// only with its owner.
func (o *Options) exceptMaintenance(covered []*backendv1.Rule) []registrationv1.MatchCondition {
	owner := o.Owner
	update := oneOf("request.operation", "UPDATE")
	var writes []string
	if mayCover(covered, crds) {
		own := oneOf(celName, apis.Resource+"."+apis.Group, apis.ExceptionResource+"."+apis.Group,
			apis.BindingResource+"."+apis.Group)
		writes = append(writes, allOf(update, oneOf(celGroupPath, crds), own))
	}
	coversRBAC := slices.ContainsFunc(covered, func(rule *backendv1.Rule) bool {
		return rules.Lists(rule.GetApiGroups(), rbacv1.GroupName)
	})
	if owner != "" && coversRBAC {
		rbac := oneOf(celGroup, rbacv1.GroupName)
		writes = append(writes,
			allOf(rbac, oneOf("request.operation", "DELETE"),
				fmt.Sprintf(`(%s + ":").startsWith(%q)`, celName, owner+":")),
			allOf(rbac, update, oneOf(celNamespace, ""),
				oneOf(celName, owner, owner+":parents", owner+":scan", owner+":edit-bindings", owner+":view-bindings",
					owner+":cel", owner+":rego", o.cleanupRole(o.Name))),
			// Whoever runs a namespace can edit these, so only an update that grants nothing new gets by.
			allOf(rbac, update, oneOf(celName, owner+":ca-bundles", owner+":scan-ca-bundles"),
				"object.?rules == oldObject.?rules", "object.?subjects == oldObject.?subjects"))
	}
	if owner != "" && mayCover(covered, priorityClasses) {
		// An update must not make the class the default of every Pod.
		harmless := oneOf("request.operation", "DELETE") + or + allOf(update, "!object.?globalDefault.orValue(false)")
		writes = append(writes, allOf(oneOf(celGroupPath, priorityClasses), oneOf(celName, owner), "("+harmless+")"))
	}
	if len(writes) == 0 {
		return nil
	}
	return []registrationv1.MatchCondition{{
		Name: apis.Group + "/not-uninstalling-or-upgrading", Expression: "!(" + strings.Join(writes, or) + ")",
	}}
}
