package main

import (
	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func admissionFlags(flags *pflag.FlagSet, options *gateway.AdmissionOptions) {
	flags.Int64Var(&options.MaxReviewBytes, "max-review-bytes", 32<<20, "size of the largest AdmissionReview")
	flags.IntVar(&options.AuditWorkers, "audit-workers", 10, "calls in Audit mode that run at once")
	flags.IntVar(&options.AuditQueueSize, "audit-queue-size", 1000, "calls in Audit mode that may wait")
	flags.IntVar(&options.AuditQueueBytes, "audit-queue-bytes", 64<<20, "bytes that calls in Audit mode may hold")
}
