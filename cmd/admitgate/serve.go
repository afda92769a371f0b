package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func serveCommand() *cobra.Command {
	var options gateway.ServeOptions
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal ends the process at once
			return gateway.Serve(ctx, options, command.ErrOrStderr())
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Backends, "backends", "",
		"file or folder of Backends, bindings and exceptions, reloaded on change (default: the cluster's)")
	flags.StringVar(&options.Listen, "listen", ":8443", "address of the HTTPS webhooks")
	flags.StringVar(&options.MetricsListen, "metrics-listen", ":9090", "address of /metrics, /healthz and /readyz")
	flags.StringVar(&options.Observe.APIListen, "api-listen", gateway.DefaultAPIAddress,
		"address of the gRPC and HTTP API, which has no authentication; empty for none")
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "the cluster to use when not running in a Pod")
	flags.DurationVar(&options.ShutdownDelay, "shutdown-delay", 3*time.Second,
		"how long to keep serving, unready, after SIGTERM")
	flags.StringVar(&options.BackendCASecret, "backend-ca-secret", "",
		"Secret in --namespace for a CA that issues the certificates of backends with issueTo (default: no such CA)")
	flags.BoolVar(&options.RefusePodCallers, "refuse-pod-callers", true,
		"with --register and without --client-ca-file, refuse the reviews that come from an ordinary Pod's address")
	flags.BoolVar(&options.Events, "events", false,
		"leave a Kubernetes Event for each refusal and each write that failed open, which admitgate why reads")
	clusterFlags(flags, &options.Cluster)
	admissionFlags(flags, &options.Admission)
	certificateFlags(flags, &options.Certificates)
	dialFlags(flags, &options.Dial)
	observeFlags(flags, &options.Observe)
	return command
}

func clusterFlags(flags *pflag.FlagSet, options *gateway.ClusterOptions) {
	flags.StringVar(&options.Namespace, "namespace", "admitgate", "the gateway's own namespace")
	flags.StringVar(&options.BackendSelector, "backend-selector", "",
		"serve only the cluster's Backends with these labels")
	flags.BoolVar(&options.Register, "register", false, "write the webhook configurations")
	flags.StringVar(&options.RegisterURL, "register-url", "", "register this URL, and no Service")
	flags.StringVar(&options.RegistrationName, "registration-name", "admitgate",
		"name of the webhook configurations and the Lease")
	flags.StringSliceVar(&options.ExemptNamespaces, "exempt-namespaces", gateway.DefaultExemptNamespaces(),
		"namespaces that the registration leaves out, besides --namespace")
	flags.StringVar(&options.Domain, "cluster-domain", "",
		"DNS domain of the cluster's Services (default: from the Pod's /etc/resolv.conf, or cluster.local)")
	flags.StringVar(&options.OwnerClusterRole, "owner-cluster-role", "",
		"the ClusterRole whose deletion removes what --register makes")
	flags.StringVar(&options.ServiceName, "service-name", "", "the gateway's Service (default: --registration-name)")
	flags.Int32Var(&options.ServicePort, "service-port", 443, "the Service's port")
	flags.BoolVar(&options.ManageService, "manage-service", true,
		"with --register, write the Service; false if something else owns it")
	flags.StringToStringVar(&options.ServiceSelector, "service-selector", nil,
		"labels of the gateway's Pods, which Ready then waits for (default for a Service that it writes: "+
			"app.kubernetes.io/name=admitgate)")
}
