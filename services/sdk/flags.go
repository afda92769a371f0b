package sdk

import (
	"errors"
	"flag"
	"fmt"
)

// AddFlags adds a backend's flags to flags. Only a program that parses its command
// line before [Backend.Main] or [Backend.Run] needs it:
//
//	sdk.AddFlags(flag.CommandLine)
//	flag.Parse()
func AddFlags(flags *flag.FlagSet) {
	if settingsIn(flags) == nil {
		addFlags(flags)
	}
}

// settings is what a backend's flags say. It is the value of --listen, which is how Run finds it in a FlagSet.
type settings struct {
	address string
	transport
}

func (s *settings) String() string { return s.address }

func (s *settings) Set(address string) error {
	s.address = address
	return nil
}

// Get is for a program that reads the flag as a [flag.Getter].
func (s *settings) Get() any { return s.address }

func settingsIn(flags *flag.FlagSet) *settings {
	listen := flags.Lookup("listen")
	if listen == nil {
		return nil
	}
	s, _ := listen.Value.(*settings)
	return s
}

func addFlags(flags *flag.FlagSet) *settings {
	s := &settings{address: ":9000"}
	flags.Var(s, "listen", "Serve gRPC on this `ADDRESS`: host:port, or unix:///PATH.")
	flags.BoolVar(&s.plaintext, "plaintext", false, "Serve without TLS, behind a mesh's sidecar or on loopback.")
	flags.StringVar(&s.certFile, "tls-cert-file", "", "Serve with the certificate in this PEM `FILE`.")
	flags.StringVar(&s.keyFile, "tls-key-file", "", "Read the certificate's key from this PEM `FILE`.")
	flags.StringVar(&s.clientCAFile, "tls-client-ca-file", "",
		"Require a client certificate from the CAs in this PEM `FILE`.")
	flags.Func("tls-client-name",
		"Require this DNS `NAME` or SPIFFE ID in a client's certificate. Repeat it to accept others.",
		func(name string) error {
			if name == "" {
				return errors.New("must not be empty")
			}
			s.clientNames = append(s.clientNames, name)
			return nil
		})
	return s
}

// parseFlags returns the settings. It leaves args alone if the program has parsed the backend's flags.
func parseFlags(flags *flag.FlagSet, args []string) (*settings, error) {
	s := settingsIn(flags)
	if s != nil && flags.Parsed() {
		return s, nil
	}
	if s == nil {
		s = addFlags(flags)
	}
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return s, nil
}
