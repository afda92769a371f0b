package harness

import (
	"bytes"
	"context"
	"encoding/json"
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
	body, err := readOK(g.Client.Do(request))
	if err != nil {
		return nil, err
	}
	var reply admissionv1.AdmissionReview
	if err := json.Unmarshal(body, &reply); err != nil {
		return nil, err
	}
	if reply.Response == nil {
		return nil, fmt.Errorf("the reply has no response: %.200s", body)
	}
	return reply.Response, nil
}
