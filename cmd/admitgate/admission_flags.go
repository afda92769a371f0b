package main

import (
	"context"
	"net"
	"net/netip"

	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func admissionFlags(flags *pflag.FlagSet, options *gateway.AdmissionOptions) {
	flags.Var(newSize(&options.MaxReviewBytes, 32<<20), "max-review-bytes", "Refuse a review that is larger than this.")
	flags.Var(newSize(&options.MaxInflightBytes, 96<<20), "max-inflight-bytes",
		"Refuse further reviews while those in progress hold this much.")
	flags.IntVar(&options.MaxBackendCalls, "max-backend-calls", 256,
		"Fail further calls of a backend while it has this many in progress.")
	flags.Func("dns-server", "Ask the DNS server at `IP:PORT` in place of the system's.", useDNSServer)
	flags.IntVar(&options.AuditWorkers, "audit-workers", 10, "Run this many calls in Audit mode at once.")
	flags.IntVar(&options.AuditQueueSize, "audit-queue-size", 1000, "Let this many calls in Audit mode wait.")
	flags.Var(newSize(&options.AuditQueueBytes, 64<<20), "audit-queue-bytes",
		"Let the calls in Audit mode hold this much.")
}

func useDNSServer(address string) error {
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: dial}
	_, err := netip.ParseAddrPort(address)
	return err
}
