package kyverno

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/gateway/internal/offline/celtext"
	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/rules"
)

type (
	namedRule = registrationv1.NamedRuleWithOperations
	operation = registrationv1.OperationType
)

// covers reports whether rules match some operation on a resource, which may be RESOURCE/SUBRESOURCE.
func covers(list []namedRule, group, resource string) bool {
	name, subresource, _ := strings.Cut(resource, "/")
	return slices.ContainsFunc(list, func(rule namedRule) bool {
		return rules.Lists(rule.APIGroups, group) && slices.ContainsFunc(rule.Resources, func(pattern string) bool {
			patternName, patternSub, _ := strings.Cut(pattern, "/")
			return rules.Lists([]string{patternName}, name) && rules.Lists([]string{patternSub}, subresource)
		})
	})
}

// coversOperation reports whether one of the rules lists an operation.
func coversOperation(list []namedRule, o operation) bool {
	return slices.ContainsFunc(list, func(rule namedRule) bool {
		return slices.Contains(rule.Operations, o) || slices.Contains(rule.Operations, registrationv1.OperationAll)
	})
}

// kindSelector is an item of a ClusterPolicy's kinds. The group and the version are * if it does not give them.
type kindSelector struct {
	group, version, kind, subresource string
}

var versionPattern = regexp.MustCompile(`^(v\d+((alpha|beta)\d+)?|\*)$`)

// parseKind reads [[GROUP/]VERSION/]KIND[/SUBRESOURCE], where a dot may stand before the subresource too.
// A text of another form gives no kind.
func parseKind(text string) kindSelector {
	last := strings.LastIndex(text, "/") + 1
	parts := strings.Split(text[:last]+strings.ReplaceAll(text[last:], ".", "/"), "/")
	startsWithVersion := versionPattern.MatchString(parts[0])
	switch {
	case len(parts) == 1:
		return kindSelector{rules.Any, rules.Any, parts[0], ""}
	case len(parts) == 2 && (!startsWithVersion || parts[0] == rules.Any && parts[1] == strings.ToLower(parts[1])):
		return kindSelector{rules.Any, rules.Any, parts[0], parts[1]}
	case len(parts) == 2:
		return kindSelector{rules.Any, parts[0], parts[1], ""}
	case len(parts) == 3 && startsWithVersion:
		return kindSelector{rules.Any, parts[0], parts[1], parts[2]}
	case len(parts) == 3:
		return kindSelector{parts[0], parts[1], parts[2], ""}
	case len(parts) == 4:
		return kindSelector{parts[0], parts[1], parts[2], parts[3]}
	}
	return kindSelector{}
}

// resolve returns the resources of the selector's kind.
func (k kindSelector) resolve(all importer.Objects) ([]importer.Resource, error) {
	for _, part := range []string{k.group, k.version, k.kind, k.subresource} {
		if part != rules.Any && celtext.IsGlob(part) {
			return nil, fmt.Errorf("a rule cannot have a wildcard inside a name, as in %q", part)
		}
	}
	if k.kind == rules.Any {
		return []importer.Resource{{Group: k.group, Plural: rules.Any}}, nil
	}
	resources := all.Resources(k.group, k.kind)
	if len(resources) == 0 {
		return nil, fmt.Errorf("the kind %q is not known: add its CustomResourceDefinition to the input", k.kind)
	}
	return resources, nil
}

// withSubresource returns a resource's name as a rule has it.
func (k kindSelector) withSubresource(plural string) string {
	return strings.TrimSuffix(plural+"/"+k.subresource, "/")
}

// rulesFor returns the rules for some operations on a ClusterPolicy's kinds. A kind without a group is matched in
// every group, and a Pod includes its ephemeral containers.
func rulesFor(all importer.Objects, kinds []string, operations []operation) ([]namedRule, error) {
	var list []registrationv1.RuleWithOperations
	for _, text := range kinds {
		k := parseKind(text)
		resources, err := k.resolve(all)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			pattern := k.withSubresource(resource.Plural)
			list = importer.AddRule(list, importer.NewRule(k.group, k.version, operations, pattern))
		}
		isPod := rules.Lists([]string{k.group}, "") && rules.Lists([]string{k.version}, "v1") &&
			rules.Lists([]string{k.kind}, "Pod")
		if isPod && k.subresource == "" {
			list = importer.AddRule(list, importer.NewRule("", "v1", operations, "pods/ephemeralcontainers"))
		}
	}
	return importer.Named(list), nil
}
