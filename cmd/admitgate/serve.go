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

const serveHelp = `Run the gateway. In a cluster, the chart does that. Without a cluster, the
gateway needs --backends and --cert-dir, and runs the bundled backends itself.

It takes AdmissionReviews of admission.k8s.io/v1 and v1beta1 on these routes:

  - POST /mutate and POST /validate call every shared backend that matches.
  - POST /mutate/NAME and POST /validate/NAME call one dedicated backend, or a
    mutator that is reinvoked. An unknown NAME gets the status 404.

/readyz passes once the rules of every fail-closed backend are known and, in a
cluster, the replica has written its Lease. A server that goes down later does
not make the gateway unready.

On SIGTERM the gateway turns unready, serves for --shutdown-delay, and finishes
the reviews in progress. A second signal ends it at once.

The log is JSON lines on standard error. It never holds an object, a value of a
patch or a server's error text.`

func serveCommand() *cobra.Command {
	var options gateway.ServeOptions
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long:  serveHelp,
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
		"Serve the backends, bindings and exceptions in the file or folder `PATH`, and not the cluster's.")
	flags.StringVar(&options.Listen, "listen", ":8443", "Serve the HTTPS webhooks on this `ADDRESS`.")
	flags.StringVar(&options.MetricsListen, "metrics-listen", ":9090",
		"Serve /metrics, /healthz and /readyz on this `ADDRESS`.")
	flags.StringVar(&options.Observe.APIListen, "api-listen", gateway.DefaultAPIAddress,
		"Serve the API, which has no authentication, on this `ADDRESS`. An empty one switches it off.")
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "",
		"Use the cluster in this `FILE`, and not the Pod's. $KUBECONFIG and ~/.kube/config are never read.")
	flags.DurationVar(&options.ShutdownDelay, "shutdown-delay", 3*time.Second,
		"Keep serving for this long after SIGTERM.")
	flags.StringVar(&options.BackendCASecret, "backend-ca-secret", "",
		"Issue certificates for issueTo, from a CA that is kept in this `SECRET` in --namespace.")
	flags.BoolVar(&options.RefusePodCallers, "refuse-pod-callers", true,
		"With --register and without --client-ca-file, refuse reviews from the address of an ordinary Pod.")
	flags.BoolVar(&options.Events, "events", false,
		`Create an Event for each write that is refused or fails open. "admitgate why" reads them.`)
	clusterFlags(flags, &options.Cluster)
	admissionFlags(flags, &options.Admission)
	certificateFlags(flags, &options.Certificates)
	dialFlags(flags, &options.Dial)
	observeFlags(flags, &options.Observe)
	return command
}

func clusterFlags(flags *pflag.FlagSet, options *gateway.ClusterOptions) {
	flags.StringVar(&options.Namespace, "namespace", "admitgate",
		"Keep the gateway's Leases, Service and Secrets in this `NAMESPACE`.")
	flags.StringVar(&options.BackendSelector, "backend-selector", "",
		"Use only those of the cluster's backends whose labels match this `SELECTOR`.")
	flags.BoolVar(&options.Register, "register", false, "Write the webhook configurations.")
	flags.StringVar(&options.RegisterURL, "register-url", "", "Register this `URL` in place of a Service.")
	flags.StringVar(&options.RegistrationName, "registration-name", "admitgate",
		"Give the webhook configurations and the leader's Lease this `NAME`.")
	flags.StringSliceVar(&options.ExemptNamespaces, "exempt-namespaces", gateway.DefaultExemptNamespaces(),
		"Exempt these `NAMESPACES` as well as the gateway's own.")
	flags.StringVar(&options.Domain, "cluster-domain", "",
		"Take this as the DNS `DOMAIN` of Services. The default is from /etc/resolv.conf, or cluster.local.")
	flags.StringVar(&options.OwnerClusterRole, "owner-cluster-role", "",
		"Make the ClusterRole `NAME` the owner of what --register writes. Nothing is written while it is missing.")
	flags.StringVar(&options.ServiceName, "service-name", "",
		"Register the Service with this `NAME`. The default is --registration-name.")
	flags.Int32Var(&options.ServicePort, "service-port", 443, "Register this `PORT` of the Service.")
	flags.BoolVar(&options.ManageService, "manage-service", true,
		"With --register, write the Service too. Set it to false if something else owns the Service.")
	flags.StringToStringVar(&options.ServiceSelector, "service-selector", nil,
		"Find the gateway's Pods, which Ready waits for, by these `LABELS`. Without them, a Service that the gateway "+
			"writes selects app.kubernetes.io/name=admitgate.")
}
