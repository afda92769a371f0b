package dispatch

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// judgeStoredObject asks a backend about the stored object of an update.
func judgeStoredObject(ctx context.Context, s *Subject, b *backend.Backend) precedent {
	stored := s.phase.stored.of(s)
	if stored == nil {
		return precedent{}
	}
	if b.Reads == nil && !s.phase.stored.hasRoom() {
		return failedPrecedent(verdict.Overloaded, "there is no room for the stored object")
	}
	outcome := selector{remote{b, routing.Validate}, b, routing.Validate}.Evaluate(ctx, stored)
	// What the backend would not have seen is no violation yet: a new label can bring an object under a rule.
	if outcome.Skip != "" {
		return precedent{}
	}
	found := precedent{outcome: &outcome}
	s.Read(func(r *review.Review) { found.baseline.Extensions = extensionsBy(r, b) })
	return found
}

// storedObject is the stored object of an update, as a subject that all validators of the review share.
type storedObject struct {
	once    sync.Once
	subject *Subject
	// hasRoom charges the review once for the copy of the whole object that a backend without a view is sent.
	hasRoom func() bool
}

// of returns the dry run that creates the stored object of s, or nil if s has none.
func (o *storedObject) of(s *Subject) *Subject {
	in := s.Request()
	if in.GetOperation() != backendv1.Operation_OPERATION_UPDATE || in.GetSubResource() != "" {
		return nil
	}
	o.once.Do(func() {
		s.Read(func(r *review.Review) {
			if r.Object == nil || r.OldObject == nil {
				return
			}
			request := proto.CloneOf(in)
			request.Operation = backendv1.Operation_OPERATION_CREATE
			request.Options = review.DryRunOptions(backendv1.Operation_OPERATION_CREATE)
			request.DryRun = true
			request.Housekeeping = false
			creation := &review.Review{APIVersion: r.APIVersion, Request: request, Object: r.OldObject.Detach()}
			o.subject = s.Derive(creation)
			size := int64(r.OldObject.Size())
			o.hasRoom = sync.OnceValue(func() bool { return s.Charge(size) })
		})
	})
	return o.subject
}

// extensionsBy returns the changes by which an update hands the stored faults to new code or to a new holder.
func extensionsBy(r *review.Review, b *backend.Backend) []verdict.Extension {
	if isPod(r.Request) {
		return extension(changeAt(r, jsondoc.Pointer{"spec"}), nil)
	}
	if r.Request.GetResource().GetGroup() == rbacv1.GroupName {
		return extension(addedSubject(r), nil)
	}
	path := workload.TemplatePath(r)
	if path == nil {
		return nil
	}
	// A changed template starts a rollout. If the backend may deny that too, the old Pods could go
	// without being replaced.
	covers := func(write *backendv1.Request) bool { return b.Matcher.Covers(write) == "" }
	if slices.ContainsFunc(workload.RolloutWrites(r.Request), covers) {
		return extension(changeAt(r, path), nil)
	}
	if b.CoversPods(routing.Validate) && !b.AllowsExistingPods() {
		return extension(changeAt(r, path), reads.New(path))
	}
	return extension(changeAt(r, slices.Concat(path, jsondoc.Pointer{"spec"})), reads.New(path))
}

// extension returns the extension at a changed path, or none if the path is empty.
func extension(path string, of *reads.Set) []verdict.Extension {
	if path == "" {
		return nil
	}
	return []verdict.Extension{{Path: path, Of: of}}
}

// changeAt returns the first path at or below a pointer that an update changes, or "".
func changeAt(r *review.Review, path jsondoc.Pointer) string {
	return verdict.FirstChange(path, r.OldObject.Get(path...), r.Object.Get(path...))
}

// addedSubject returns the path of the first subject that an update adds to an RBAC binding, or "".
func addedSubject(r *review.Review) string {
	keyOf := func(subject *jsondoc.Value) [3]string {
		return [3]string{subject.Get("kind").Text(), subject.Get("namespace").Text(), subject.Get("name").Text()}
	}
	stored := map[[3]string]bool{}
	for _, subject := range r.OldObject.Get("subjects").Items() {
		stored[keyOf(subject)] = true
	}
	for i, subject := range r.Object.Get("subjects").Items() {
		if !stored[keyOf(subject)] {
			return fmt.Sprintf("/subjects/%d", i)
		}
	}
	return ""
}
