package main

import (
	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func useFlags(flags *pflag.FlagSet, options *gateway.UseOptions) {
	flags.StringArrayVar(&options.Use, "use", nil,
		"Redirect calls by `FROM=TO`. FROM is a backend's name or address, and TO is an address or a bundled "+
			"server's name. You can repeat the flag.")
	flags.BoolVar(&options.Bundled, "bundled", false,
		"Also run the bundled servers for backends that name them by the chart's addresses.")
}
