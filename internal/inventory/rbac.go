package inventory

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/admitgate/admitgate/internal/rules"
)

// superusers is the group that an apiserver allows everything, whatever the roles.
const superusers = "system:masters"

// rolesAllow reports whether a binding among the server's objects gives a user a role that allows the access.
// The role must be among the objects too. Aggregation is not resolved.
func (s *Server) rolesAllow(spec *authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	if slices.Contains(spec.Groups, superusers) {
		return true, nil
	}
	namespace := ""
	if spec.ResourceAttributes != nil {
		namespace = spec.ResourceAttributes.Namespace
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for at, c := range s.current {
		isBinding := at.resource == rbacv1.Resource("clusterrolebindings") ||
			at.resource == rbacv1.Resource("rolebindings") && at.namespace == namespace
		if !isBinding || c.deleted {
			continue
		}
		granted, err := s.rulesFor(spec, c)
		if err != nil {
			return false, fmt.Errorf("cannot read the %s %s or its role: %w", c.kind, c.name, err)
		}
		if slices.ContainsFunc(granted, func(rule rbacv1.PolicyRule) bool { return ruleAllows(rule, spec) }) {
			return true, nil
		}
	}
	return false, nil
}

// rulesFor returns the rules that a RoleBinding or a ClusterRoleBinding gives to a review's user.
func (s *Server) rulesFor(spec *authorizationv1.SubjectAccessReviewSpec, c change) ([]rbacv1.PolicyRule, error) {
	var binding rbacv1.RoleBinding
	if err := json.Unmarshal(c.object, &binding); err != nil {
		return nil, err
	}
	at := key{rbacv1.Resource("clusterroles"), "", binding.RoleRef.Name}
	if binding.RoleRef.Kind == "Role" {
		at = key{rbacv1.Resource("roles"), c.namespace, binding.RoleRef.Name}
	}
	stored, found := s.current[at]
	isUser := func(subject rbacv1.Subject) bool { return isSubject(spec, subject, c.namespace) }
	if !found || stored.deleted || !slices.ContainsFunc(binding.Subjects, isUser) {
		return nil, nil
	}
	var role rbacv1.Role
	err := json.Unmarshal(stored.object, &role)
	return role.Rules, err
}

func isSubject(spec *authorizationv1.SubjectAccessReviewSpec, subject rbacv1.Subject, bindingNamespace string) bool {
	switch subject.Kind {
	case rbacv1.UserKind:
		return spec.User == subject.Name
	case rbacv1.GroupKind:
		return slices.Contains(spec.Groups, subject.Name)
	case rbacv1.ServiceAccountKind:
		return spec.User == "system:serviceaccount:"+cmp.Or(subject.Namespace, bindingNamespace)+":"+subject.Name
	}
	return false
}

func ruleAllows(rule rbacv1.PolicyRule, spec *authorizationv1.SubjectAccessReviewSpec) bool {
	if url := spec.NonResourceAttributes; url != nil {
		matches := func(pattern string) bool {
			prefix, isOpen := strings.CutSuffix(pattern, "*")
			return pattern == url.Path || isOpen && strings.HasPrefix(url.Path, prefix)
		}
		return rules.Lists(rule.Verbs, url.Verb) && slices.ContainsFunc(rule.NonResourceURLs, matches)
	}
	r := spec.ResourceAttributes
	return r != nil && rules.Lists(rule.Verbs, r.Verb) && rules.Lists(rule.APIGroups, r.Group) &&
		(rules.Lists(rule.Resources, path.Join(r.Resource, r.Subresource)) ||
			r.Subresource != "" && slices.Contains(rule.Resources, "*/"+r.Subresource)) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, r.Name))
}
