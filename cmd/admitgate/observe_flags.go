package main

import (
	"github.com/spf13/pflag"

	"github.com/admitgate/admitgate/gateway"
)

func observeFlags(*pflag.FlagSet, *gateway.ObserveOptions) {}
