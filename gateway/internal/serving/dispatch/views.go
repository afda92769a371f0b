package dispatch

import (
	"fmt"
	"maps"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
)

// tokenVolumeName is where a Pod has the name of its ServiceAccount's token volume, which is random.
var tokenVolumeName = reads.New(
	jsondoc.Pointer{"spec", "volumes", "*", "name"},
	jsondoc.Pointer{"spec", "containers", "*", "volumeMounts", "*", "name"},
	jsondoc.Pointer{"spec", "initContainers", "*", "volumeMounts", "*", "name"},
)

// viewGroup is what validators must have in common to be sent one view.
type viewGroup struct {
	server            string
	include           review.Includes
	secretAnnotations string
	// resources keeps the reads that are meant for one kind of object out of the view of another.
	resources string
	anonymous bool
	// A validator that reads what differs between the Pods of a Deployment must not keep others' answers from
	// being reused.
	identity         reads.Identity
	readsTokenVolume bool
}

func viewGroupOf(b *backend.Backend) viewGroup {
	var resources []string
	for _, rule := range b.Rules {
		resources = append(resources, rule.GetResources()...)
	}
	slices.Sort(resources)
	terms := b.Reuse()
	return viewGroup{
		server: serverOf(b), include: b.Include, secretAnnotations: fmt.Sprintf("%q", b.SecretAnnotations),
		resources: fmt.Sprint(slices.Compact(resources)), anonymous: terms.For > 0, identity: terms.Identity,
		readsTokenVolume: terms.For > 0 && b.Reads.Overlaps(tokenVolumeName),
	}
}

// canShareView reports whether a validator's calls are shared, and it may see more than it reads.
// One whose view is not pinned can ask for the whole object at any time, so a wider view shows it nothing new.
func canShareView(b *backend.Backend) bool {
	return b.Plays(routing.Validate) && serverOf(b) != "" && b.SharesCalls() && b.Reads != nil && !b.ReadsPinned
}

// mergeViews returns the union of their reads for the validators of each group. That one view is made, hashed, sent
// and decoded once for them all. A group whose reads pass the limit of a view gets several.
func mergeViews(backends []*backend.Backend) map[*backend.Backend]*reads.Set {
	type union struct {
		members  []*backend.Backend
		pointers map[string]bool
	}
	var unions []*union
	filling := map[viewGroup]*union{}
	for _, b := range backends {
		if !canShareView(b) {
			continue
		}
		group := viewGroupOf(b)
		u := filling[group]
		if u == nil || len(u.pointers)+len(b.Reads.Pointers()) > reads.MaxPointers {
			u = &union{pointers: map[string]bool{}}
			filling[group] = u
			unions = append(unions, u)
		}
		u.members = append(u.members, b)
		for _, pointer := range b.Reads.Pointers() {
			u.pointers[pointer] = true
		}
	}
	views := map[*backend.Backend]*reads.Set{}
	for _, u := range unions {
		view, _ := reads.Parse(slices.Collect(maps.Keys(u.pointers))) // They are valid, and within the limit.
		for _, b := range u.members {
			views[b] = view
		}
	}
	return views
}
