package main

import (
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/admitgate/admitgate/gateway"
)

func serveCommand() *cobra.Command {
	var options gateway.ServeOptions
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			log := slog.New(slog.NewJSONHandler(command.ErrOrStderr(), nil))
			klog.SetSlogLogger(log)
			return gateway.Serve(command.Context(), options, log)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Backends, "backends", "", "file or folder of AdmissionBackends, reloaded on change")
	flags.StringVar(&options.Listen, "listen", ":8443", "address of the HTTPS webhooks")
	flags.StringVar(&options.MetricsListen, "metrics-listen", ":9090", "address of /metrics, /healthz and /readyz")
	flags.StringVar(&options.CertDir, "cert-dir", "", "folder with tls.crt and tls.key, reloaded on change")
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "the cluster to use when not running in a Pod")
	flags.Int64Var(&options.MaxReviewBytes, "max-review-bytes", 32<<20, "size of the largest AdmissionReview")
	flags.DurationVar(&options.ShutdownDelay, "shutdown-delay", 3*time.Second, "how long to keep serving, unready, after SIGTERM")
	return command
}
