package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func certificateFlags(flags *pflag.FlagSet, options *gateway.CertificateOptions) {
	flags.StringVar(&options.Dir, "cert-dir", "",
		"Read tls.crt, tls.key and ca.crt from `DIR`, and reload them when they change. Without it, the gateway "+
			"makes its own certificates.")
	flags.StringVar(&options.Secret, "cert-secret", "",
		"Keep the gateway's own certificates in this `SECRET` in --namespace. The default is REGISTRATION-NAME-tls.")
	flags.DurationVar(&options.Validity, "cert-validity", 365*24*time.Hour,
		"Make certificates that last this long, and replace them after two thirds of that time.")
	flags.DurationVar(&options.Overlap, "cert-overlap", 5*time.Minute,
		"Trust an old CA for this long, and take this long for each step of a rotation. It must be longer than a "+
			"Secret takes to reach a Pod.")
	flags.StringVar(&options.CABundleConfigMap, "ca-bundle-configmap", "",
		"Read the CA bundle for --cert-dir from the ConfigMap `NAME[/KEY]` in --namespace. The default key is "+
			"service-ca.crt, or else ca.crt.")
	flags.StringVar(&options.ClientCAFile, "client-ca-file", "",
		"Require the apiserver to show a certificate from the CAs in this `FILE`, which is reloaded when it changes.")
	flags.StringArrayVar(&options.ClientNames, "client-name", nil,
		"Require this common `NAME`, DNS name or SPIFFE ID in the apiserver's certificate. Repeat it to accept others.")
}

func dialFlags(flags *pflag.FlagSet, options *gateway.DialOptions) {
	options.Bundled.Local = localBackends()
	flags.StringArrayVar(&options.Bundled.Installed, "bundled-backend", nil,
		"Find a bundled server by `NAME=GRPC`, where GRPC is a spec.grpc in YAML. You can repeat the flag.")
	flags.StringVar(&options.ClientSecret, "backend-client-secret", "admitgate-backend-client",
		"Use the client certificate in this `SECRET`, in the gateway's namespace, for backends with issueTo.")
	flags.StringVar(&options.CertDir, "backend-cert-dir", "",
		"Show servers the tls.crt and tls.key in `DIR`, and trust its ca.crt by default. They are reloaded when they "+
			"change.")
}
