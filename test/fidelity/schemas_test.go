package fidelity

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// schema is a part of the apiserver's OpenAPI document.
type schema struct {
	Ref                  string `json:"$ref"`
	AllOf                []*schema
	Type, Format         string
	Enum                 []any
	Items                *schema
	Properties           map[string]*schema
	AdditionalProperties *schema
	Kinds                []struct{ Group, Version, Kind string } `json:"x-kubernetes-group-version-kind"`
}

// scalars gives the values of some types, by the last part of their names.
var scalars = map[string][]any{
	"Quantity":    {0, 1, 0.5, "100m", "1024Mi", "1.5Gi", "1e3", "10u"},
	"IntOrString": {0, 80, "", "25%"},
	"Time":        {"2001-02-03T04:05:06+01:00"},
	"MicroTime":   {"2001-02-03T04:05:06.000007+01:00"},

	"RawExtension": {object{"empty": ""}},
	"JSON":         {false, "a", object{"empty": ""}},
}

// byName gives the values of the strings that have a meaning before validation, such as one that a plug-in looks up.
var byName = map[string][]any{
	"serviceAccountName": {"", "builder"}, "serviceAccount": {"", "builder"},
	"priorityClassName": {"", "high", "system-node-critical"}, "runtimeClassName": {"sandbox"},
	"image": images,
}

// leftOut are the kinds and fields that no manifest has, as only the cluster's own parts write them. With the rest of
// them, a random value is refused before the mutators or has a rule that no valid object meets.
var leftOut = []string{
	"CSINode", "ResourceSlice", "managedFields", "ownerReferences", "resourceVersion", "ephemeralContainers",
	"priority", "preemptionPolicy", "overhead", "podIP", "podIPs", "allocatable", "currentCPUUtilizationPercentage",
	"policies",
}

var images = []any{
	"", "app", "app:latest", "app:1", "localhost:5000/a/b", "a.io:5000/b:latest", "App",
	"app@sha256:" + strings.Repeat("0", 64), "app:latest@sha256:" + strings.Repeat("0", 64),
}

// fromSchemas generates manifests of each built-in kind that can be applied and that webhooks are called for. Their
// types are right, and their values are mostly not valid: the apiserver calls mutators before it validates.
func fromSchemas(t *testing.T, c *cluster.Cluster) (manifests []object) {
	t.Helper()
	client := discovery.NewDiscoveryClientForConfigOrDie(c.Config)
	_, lists, err := client.ServerGroupsAndResources()
	harness.Check(t, err)
	random := rand.New(rand.NewPCG(*seed, 0))
	// Discovery's order varies, and a seed must give the same manifests each time.
	slices.SortFunc(lists, func(a, b *metav1.APIResourceList) int {
		return strings.Compare(a.GroupVersion, b.GroupVersion)
	})
	for _, list := range lists {
		slices.SortFunc(list.APIResources, func(a, b metav1.APIResource) int { return strings.Compare(a.Name, b.Name) })
		group, _, _ := strings.Cut(list.GroupVersion, "/")
		// A wildcard rule gets an Event in its other group.
		if strings.HasSuffix(group, "example.com") || group == "admissionregistration.k8s.io" ||
			group == "events.k8s.io" {
			continue
		}
		url := "/openapi/v3/apis/" + list.GroupVersion
		if list.GroupVersion == "v1" {
			url = "/openapi/v3/api/v1"
		}
		data, err := client.RESTClient().Get().AbsPath(url).DoRaw(t.Context())
		harness.Check(t, err)
		var document struct {
			Components struct{ Schemas map[string]*schema }
		}
		harness.Check(t, json.Unmarshal(data, &document))
		g := generator{random: random, schemas: document.Components.Schemas}
		for _, resource := range list.APIResources {
			if strings.Contains(resource.Name, "/") || !slices.Contains(resource.Verbs, "patch") ||
				slices.Contains(leftOut, resource.Kind) {
				continue
			}
			for range *rounds {
				manifest := g.manifest(resource.Kind, fmt.Sprintf("any-%d", len(manifests)))
				manifest["apiVersion"] = list.GroupVersion
				manifests = append(manifests, manifest)
			}
		}
	}
	return manifests
}

type generator struct {
	random  *rand.Rand
	schemas map[string]*schema
}

func (g generator) manifest(kind, name string) object {
	names := slices.Sorted(maps.Keys(g.schemas))
	i := slices.IndexFunc(names, func(name string) bool {
		return len(g.schemas[name].Kinds) > 0 && g.schemas[name].Kinds[0].Kind == kind
	})
	manifest := g.members(g.schemas[names[i]], 0)
	metadata, _ := manifest["metadata"].(object)
	if metadata == nil {
		metadata = object{}
	}
	metadata["name"] = name
	metadata["namespace"] = namespace
	manifest["metadata"] = metadata
	manifest["kind"] = kind
	delete(manifest, "items")
	return manifest
}

// members generates a struct, with some of its fields.
func (g generator) members(s *schema, depth int) object {
	o := object{}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		field := s.Properties[name]
		leadsToPod := slices.Contains([]string{"spec", "template", "jobTemplate", "containers"}, name)
		switch choices := byName[name]; {
		case !leadsToPod && g.random.IntN(2+len(s.Properties)/12) > 0, depth > 12, slices.Contains(leftOut, name):
			continue
		case choices != nil && field.Type != "string": // an image volume, which is behind a feature gate
			continue
		case choices != nil:
			o[name] = pick(g.random, choices)
		case g.random.IntN(12) == 0:
			o[name] = nil
		default:
			o[name] = g.value(field, depth+1)
		}
	}
	return o
}

func (g generator) value(s *schema, depth int) any {
	if len(s.AllOf) > 0 {
		s = s.AllOf[0]
	}
	if s.Ref != "" {
		name := strings.TrimPrefix(path.Ext(s.Ref), ".")
		if choices := scalars[name]; choices != nil {
			return pick(g.random, choices)
		}
		if strings.HasPrefix(name, "JSONSchemaProps") { // It contains itself in many fields.
			return object{"type": "object", "nullable": false, "required": []any{}}
		}
		s = g.schemas[path.Base(s.Ref)]
	}
	switch {
	case s.Enum != nil:
		return pick(g.random, s.Enum)
	case s.Format == "byte":
		return pick(g.random, []any{"", "YQ=="})
	case s.Type == "string":
		return pick(g.random, []any{"", "a", "b"})
	case s.Type == "boolean":
		return g.random.IntN(2) == 0
	case s.Type == "integer":
		return pick(g.random, []any{0, 1, 7, -1})
	case s.Type == "array":
		items := make([]any, g.random.IntN(3))
		for i := range items {
			items[i] = g.value(s.Items, depth)
		}
		return items
	case s.AdditionalProperties != nil:
		values := object{}
		for _, key := range []string{"cpu", "memory", "hugepages-2Mi"} {
			if g.random.IntN(2) == 0 {
				values[key] = g.value(s.AdditionalProperties, depth)
			}
		}
		return values
	}
	return g.members(s, depth)
}
