package main

import (
	"context"
	"net"
	"net/netip"

	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func admissionFlags(flags *pflag.FlagSet, options *gateway.AdmissionOptions) {
	flags.Int64Var(&options.MaxReviewBytes, "max-review-bytes", 32<<20, "size of the largest AdmissionReview")
	flags.Int64Var(&options.MaxInflightBytes, "max-inflight-bytes", 96<<20, "bytes of reviews in flight, beyond which more are shed")
	flags.IntVar(&options.MaxBackendCalls, "max-backend-calls", 256, "calls in flight to one backend, beyond which more fail")
	flags.Func("dns-server", "`IP:PORT` of the DNS server to use in place of the system's", useDNSServer)
	flags.IntVar(&options.AuditWorkers, "audit-workers", 10, "calls in Audit mode that run at once")
	flags.IntVar(&options.AuditQueueSize, "audit-queue-size", 1000, "calls in Audit mode that may wait")
	flags.IntVar(&options.AuditQueueBytes, "audit-queue-bytes", 64<<20, "bytes that calls in Audit mode may hold")
}

func useDNSServer(address string) error {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	_, err := netip.ParseAddrPort(address)
	return err
}
