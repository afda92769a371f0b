package main

import (
	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func admissionFlags(flags *pflag.FlagSet, options *gateway.AdmissionOptions) {
	flags.Int64Var(&options.MaxReviewBytes, "max-review-bytes", 32<<20, "size of the largest AdmissionReview")
}
