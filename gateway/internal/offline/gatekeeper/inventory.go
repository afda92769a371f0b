package gatekeeper

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/params/regoparams"
)

const (
	// requiresSyncData is the annotation in which a template lists the kinds that it reads from data.inventory.
	requiresSyncData = "metadata.gatekeeper.sh/requires-sync-data"
	// oldestMinor is that of the oldest supported Kubernetes.
	oldestMinor = 30
)

// syncedKind is a kind in data.inventory. A Config and a SyncSet write it as the params of rego do.
type syncedKind = regoparams.Kind

// isRemoved reports whether no supported Kubernetes serves the kind in this version. Gatekeeper passes over it.
func isRemoved(k syncedKind) bool {
	object, _ := scheme.Scheme.New(schema.GroupVersionKind(k))
	if prerelease, ok := object.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		_, minor := prerelease.APILifecycleRemoved()
		return minor <= oldestMinor
	}
	return k.Group == removedGroup
}

// inventory returns what Gatekeeper syncs or, if the input does not tell, what the template says that it needs.
func (c converter) inventory(t *template, r *importer.Result) (in regoparams.Inventory, err error) {
	requirements, err := parseRequiredData(t.requiredData)
	if err != nil {
		return in, fmt.Errorf("its template's annotation %s: %w", requiresSyncData, err)
	}
	kinds, origin := c.installed.synced, "Gatekeeper syncs"
	if len(kinds) == 0 && c.installed.config.Kind == "" {
		kinds, origin = slices.Concat(requirements...), "its template requires"
	}
	kinds = slices.DeleteFunc(slices.Clone(kinds), isRemoved)
	for _, required := range requirements {
		if len(required) > 0 && !required.isMetBy(kinds) {
			return in, fmt.Errorf("its template requires one of %q in data.inventory, and the input's Config and "+
				"SyncSets sync none of them in a version that Kubernetes still serves", required)
		}
	}
	if len(kinds) == 0 {
		return in, errors.New("its template reads data.inventory, and nothing says which kinds that holds: " +
			"add Gatekeeper's Config and SyncSets to the input")
	}
	for _, kind := range kinds {
		if kind.Version == "" || kind.Kind == "" {
			return in, fmt.Errorf("a kind that %s lacks its version or its name", origin)
		}
	}
	if slices.Contains(kinds, syncedKind{Version: "v1", Kind: "Secret"}) && t.source.mayReadSecretValues() {
		return in, errors.New("its template may read the data or the annotations of a Secret in data.inventory, " +
			"and a look-up never gives those")
	}
	slices.SortFunc(kinds, func(a, b syncedKind) int { return cmp.Compare(a.String(), b.String()) })
	in.Kinds = slices.Compact(kinds)
	in.ExcludedNamespaces = c.installed.excludedFrom(syncProcess)
	r.Note("it is granted Cluster, for data.inventory with what %s: %q. Let rego list and watch those that "+
		"the template reads (chart: backends.rego.lookups)", origin, in.Kinds)
	return in, nil
}

// requirement is some kinds of which a template needs any one.
type requirement []syncedKind

func (r requirement) isMetBy(synced []syncedKind) bool {
	return slices.ContainsFunc(r, func(kind syncedKind) bool { return slices.Contains(synced, kind) })
}

// parseRequiredData returns the annotation's requirements, which must all be met. Its JSON is often wrapped in quotes.
func parseRequiredData(annotation string) ([]requirement, error) {
	var written [][]struct{ Groups, Versions, Kinds []string }
	if err := json.Unmarshal([]byte(cmp.Or(strings.Trim(annotation, "\" \n"), "[]")), &written); err != nil {
		return nil, err
	}
	requirements := make([]requirement, len(written))
	for i, alternatives := range written {
		for _, alternative := range alternatives {
			for _, group := range alternative.Groups {
				for _, version := range alternative.Versions {
					for _, kind := range alternative.Kinds {
						synced := syncedKind{Group: group, Version: version, Kind: kind}
						requirements[i] = append(requirements[i], synced)
					}
				}
			}
		}
	}
	return requirements, nil
}
