package main

import (
	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func observeFlags(flags *pflag.FlagSet, options *gateway.ObserveOptions) {
	flags.StringArrayVar(&options.AlertmanagerURLs, "alertmanager-url", nil,
		"Send every finding to the Alertmanager at this `URL`. Repeat it for each replica of Alertmanager.")
	flags.StringArrayVar(&options.AlertURLs, "alert-url", nil,
		"POST every finding to this `URL` as JSON. You can repeat the flag.")
	flags.StringVar(&options.DecisionLog, "decision-log", "notable", "Log these decisions: all, notable or none.")
	flags.Var(newSize(&options.CaptureBytes, 0), "capture-bytes",
		"Keep this much of the latest denied, failed and differing reviews. Anyone who reaches the API can read them.")
	flags.StringVar(&options.OTLPEndpoint, "otlp-endpoint", "",
		"Send traces to the OTLP gRPC collector at this `ADDRESS`: host:port in plaintext, or https://host:port.")
}
