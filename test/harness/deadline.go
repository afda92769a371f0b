package harness

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
)

// TryReviewWithin is TryReview in the apiserver's manner: it states its
// timeout, and gives up when that has passed or ctx ends.
func (g *Gateway) TryReviewWithin(ctx context.Context, path string, review []byte, timeout time.Duration) (*admissionv1.AdmissionResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("https://%s%s?timeout=%v", g.Address, path, timeout), bytes.NewReader(review))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	return responseOf(g.Client.Do(request))
}
