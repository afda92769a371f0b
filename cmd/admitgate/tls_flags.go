package main

import (
	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func certificateFlags(flags *pflag.FlagSet, options *gateway.CertificateOptions) {
	flags.StringVar(&options.Dir, "cert-dir", "", "folder with tls.crt and tls.key, reloaded on change")
}

func dialFlags(*pflag.FlagSet, *gateway.DialOptions) {}
