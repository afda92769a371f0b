// Package requester has the two names by which a scan and a backend tell a rule about who writes from other rules.
//
// A stored object does not say who wrote it, so a scan marks its made-up user with UnknownKey. If a rule's result for
// an object depends on the user, the backend denies such a request with a finding at Field. It is a denial, so that
// a real user who forges the mark gains nothing.
package requester

const (
	// UnknownKey is the key in the extra of a user who stands for any writer.
	UnknownKey = "admitgate.io/unknown-user"
	// Field is that of a finding which is about the writer, and not about the object.
	Field = "request.userInfo"
	// Message is the text of such a finding.
	Message = "it depends on who writes, which a stored object does not say"
)
