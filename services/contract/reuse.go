package contract

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const otherUID = "0b7c3f52-91de-4a68-8c1f-5d2e7a9b4c30"

// variation changes a request in what an anonymous one leaves out. It is given the fields of the identity that the
// backend reads, which stay.
type variation struct {
	name   string
	change func(request *backendv1.Request, kept reads.Identity)
}

func variations() []variation {
	byUser := func(name string, groups ...string) variation {
		return variation{"by the user " + name, func(request *backendv1.Request, _ reads.Identity) {
			request.UserInfo = &backendv1.UserInfo{Username: name, Groups: append(groups, "system:authenticated")}
		}}
	}
	return []variation{
		byUser("kubernetes-admin", "system:masters", "kubeadm:cluster-admins"),
		byUser("system:serviceaccount:kube-system:replicaset-controller",
			"system:serviceaccounts", "system:serviceaccounts:kube-system"),
		{"with another name", func(request *backendv1.Request, kept reads.Identity) {
			if !kept.Has(reads.Name) {
				request.Name = "another-name"
				setMetadata(request, "name", request.Name)
			}
		}},
		{"with other uids", func(request *backendv1.Request, kept reads.Identity) {
			request.Uid = otherUID
			if !kept.Has(reads.UID) {
				setMetadata(request, "uid", otherUID)
			}
		}},
		{"with other options", func(request *backendv1.Request, _ reads.Identity) {
			options, _ := jsondoc.ParseOptional(request.GetOptions()) // What is no JSON is left as it is.
			if options.Kind() == jsondoc.Object {
				request.Options = options.With(jsondoc.Pointer{"fieldManager"}, jsondoc.NewString("helm")).Bytes()
			}
		}},
	}
}

// setMetadata sets a field in each object of a request that has metadata.
func setMetadata(request *backendv1.Request, field, value string) {
	for _, data := range []*[]byte{&request.Object, &request.OldObject} {
		if object := must(jsondoc.ParseOptional(*data)); object.Get("metadata") != nil {
			*data = object.With(metadata(field), jsondoc.NewString(value)).Bytes()
		}
	}
}

// reusable returns the legal exchanges that the gateway would make anonymously: with views, if the backend has reads.
func (s *session) reusable() []*exchange {
	all := s.legal()
	if len(s.views) > 0 {
		all = nil
	}
	for _, v := range s.views {
		if !v.narrowed && v.confirmed() && v.view.fault() == nil {
			all = append(all, v.view)
		}
	}
	return slices.DeleteFunc(all, func(x *exchange) bool { return x.review.HoldsSecrets() })
}

// resendAs sends another request in the place of that of x, and judges the reply as one to x.
func (s *session) resendAs(x *exchange, how string, request *backendv1.Request) *exchange {
	p := x.probe
	p.name += ", " + how
	return s.send(x.role, p, s.message(x.role, request))
}

func (s *session) sendAnonymous(x *exchange, how string) *exchange {
	return s.resendAs(x, how, must(review.Anonymize(x.request()))) // The contract has made that request itself.
}

func (s *session) checkReusedAnswers(r *result) {
	if s.description.GetReuseMillis() <= 0 {
		return
	}
	for _, full := range s.reusable() {
		others := []*exchange{s.sendAnonymous(full, "anonymous"), s.sendAnonymous(full, "anonymous, a second time")}
		for _, v := range variations() {
			request := proto.CloneOf(full.request())
			v.change(request, full.view.Identity())
			if !proto.Equal(request, full.request()) {
				others = append(others, s.resendAs(full, v.name, request))
			}
		}
		for _, x := range others {
			same := x.fault() == nil && proto.Equal(x.reusedVerdict(), full.reusedVerdict()) &&
				jsondoc.Equal(x.result, full.result)
			s.blame(r, full, x, unless(same, "the answer differs from that for the full request, "+full.text()))
		}
	}
}

// reusedVerdict returns the verdict without what the gateway adds or removes when it reuses one.
func (x *exchange) reusedVerdict() *backendv1.Verdict {
	verdict := proto.CloneOf(x.verdict)
	verdict.Reusable = false
	request := x.request()
	if d := verdict.GetDeny().GetDetails(); d != nil && d.Kind == request.GetKind().GetKind() &&
		d.Name == request.GetName() {
		d.Name = ""
	}
	return verdict
}

func (s *session) checkReuseConfirmed(r *result) {
	described := s.description.GetReuseMillis() > 0
	for _, full := range s.reusable() {
		x := s.sendAnonymous(full, "anonymous")
		// After an error, or a reply that asks for more of the object, the gateway calls again anyway.
		if x.err != nil || !reply.Confirms(x.view, x.verdict) {
			continue
		}
		switch confirmed := x.verdict.GetReusable(); {
		case confirmed == described:
			r.judge(x, nil)
		case confirmed:
			r.judge(x, errors.New("the reply is marked as reusable, but the description has no reuse_millis"))
		default:
			r.judge(x, fmt.Errorf("the description has reuse_millis %d, but the reply is not marked as reusable",
				s.description.GetReuseMillis()))
		}
	}
}
