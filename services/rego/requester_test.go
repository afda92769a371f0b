package rego

import (
	"testing"

	"github.com/admitgate/admitgate/proto/admitgate/backend/requester"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestATemplateAboutTheUserDoesNotJudgeForAnUnknownOne(t *testing.T) {
	s := serve(t)
	aboutUser := paramsOf(t, `violation[{"msg": "a"}] { input.review.userInfo.username == "bob" }`, "")
	aboutObject := paramsOf(t, `violation[{"msg": "a"}] { input.review.name == "db" }`, "")
	unknown := createPod()
	unknown.UserInfo.Extra = map[string]*backendv1.ExtraValue{requester.UnknownKey: {}}

	if v := s.judge(aboutUser, unknown); v.GetDeny() == nil || v.GetFindings()[0].GetField() != requester.Field {
		t.Errorf("for an unknown user, got %v", v)
	}
	if s.judge(aboutUser, createPod()).GetAllow() == nil || s.judge(aboutObject, unknown).GetAllow() == nil {
		t.Error("a real user, or a template about the object, was not judged")
	}
}
