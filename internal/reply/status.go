package reply

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// ErrOtherUID is the error for a reply on a stream that belongs to another call.
var ErrOtherUID = errors.New("the reply on the stream has another request's uid")

// MaxAnswersBytes bounds each response to a shared call.
const MaxAnswersBytes = 32 << 10

// AnswerTooLarge is the message of the error that stands for an answer which fits in no response.
const AnswerTooLarge = "the answer is too large for a shared call"

// SetTooLarge replaces an answer with the error that has its call made again through Validate.
func SetTooLarge(answer *backendv1.SharedAnswer) {
	answer.Verdict = nil
	answer.Error = &backendv1.CallError{Code: int32(codes.ResourceExhausted), Message: AnswerTooLarge}
}

// IsTooLarge reports whether an answer is that error.
func IsTooLarge(answer *backendv1.SharedAnswer) bool {
	failure := answer.GetError()
	return codes.Code(failure.GetCode()) == codes.ResourceExhausted && failure.GetMessage() == AnswerTooLarge
}

// StreamError returns the error that a unary call would have given for a response or a shared answer, or nil.
func StreamError(response interface{ GetError() *backendv1.CallError }) error {
	failure := response.GetError()
	if failure == nil {
		return nil
	}
	code := codes.Code(failure.GetCode())
	if code == codes.OK {
		code = codes.Unknown
	}
	// It fails only for OK, or for text that is not UTF-8.
	s, _ := status.New(code, failure.GetMessage()).WithDetails(failure)
	return s.Err()
}

// FailedRules returns the rules that a call's error names.
func FailedRules(err error) []string {
	for _, detail := range status.Convert(err).Details() {
		if failure, ok := detail.(*backendv1.CallError); ok {
			return failure.GetFailedRules()
		}
	}
	return nil
}
