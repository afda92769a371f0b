package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/gateway"
)

func serveCommand() *cobra.Command {
	var options gateway.ServeOptions
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return gateway.Serve(command.Context(), options, command.ErrOrStderr())
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Backends, "backends", "", "file or folder of AdmissionBackends, reloaded on change")
	flags.StringVar(&options.Listen, "listen", ":8443", "address of the HTTPS webhooks")
	flags.StringVar(&options.MetricsListen, "metrics-listen", ":9090", "address of /metrics, /healthz and /readyz")
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "the cluster to use when not running in a Pod")
	flags.DurationVar(&options.ShutdownDelay, "shutdown-delay", 3*time.Second, "how long to keep serving, unready, after SIGTERM")
	flags.StringVar(&options.Cluster.Namespace, "namespace", "admitgate", "the gateway's own namespace")
	flags.StringVar(&options.Cluster.RegistrationName, "registration-name", "admitgate", "name of the webhook configurations and the Lease")
	admissionFlags(flags, &options.Admission)
	certificateFlags(flags, &options.Certificates)
	dialFlags(flags, &options.Dial)
	observeFlags(flags, &options.Observe)
	return command
}
