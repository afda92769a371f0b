package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/tlsfiles"
	"github.com/admitgate/admitgate/services/contract"
)

func contractCommand() *cobra.Command {
	var options contract.Options
	var secure contractTLS
	var params, output string
	command := &cobra.Command{
		Use:   "contract ADDRESS",
		Short: "Test a running server against the contract, with no cluster",
		Long: `Test the server at ADDRESS, a host and a port, against each obligation of the
contract. Every request is a dry run. Give either --plaintext or a --tls flag.

The command exits with 0 if the server passes, 1 if it breaks an obligation, and
2 if it could not be tested.`,
		RunE: func(command *cobra.Command, args []string) (err error) {
			write := map[string]func(*contract.Report, io.Writer) error{
				"text": (*contract.Report).WriteText, "junit": (*contract.Report).WriteJUnit,
			}[output]
			switch {
			case len(args) != 1:
				return errors.New("contract needs one ADDRESS, such as 127.0.0.1:9000")
			case write == nil:
				return fmt.Errorf("--output must be text or junit, not %q", output)
			case options.Timeout <= 0:
				return errors.New("--timeout must be positive")
			case options.BackendTimeout < 0:
				return errors.New("--backend-timeout must be positive")
			case options.Plaintext == (secure != contractTLS{}):
				return errors.New("give either --plaintext, or --tls-ca-file and any other --tls flags")
			case !options.Plaintext:
				options.TLS, err = secure.config()
				if err != nil {
					return err
				}
			}
			if !command.Flags().Changed("timeout") {
				options.Timeout = 0
			}
			var report *contract.Report
			if err = readContractParams(params, command.InOrStdin(), &options); err == nil {
				report, err = contract.Run(command.Context(), args[0], options)
			}
			if err != nil {
				if output == "junit" { // CI uploads the file whatever the exit code.
					err = errors.Join(err, contract.WriteUnfinishedJUnit(command.OutOrStdout(), args[0], err))
				}
				return err
			}
			if err := write(report, command.OutOrStdout()); err != nil || report.Passed() {
				return err
			}
			return errNegative
		},
	}
	flags := command.Flags()
	flags.StringVar(&params, "params", "",
		"Send these `PARAMS`: {inline YAML}, or a file that holds params or an AdmissionBackend.")
	flags.StringArrayVar(&options.CaseFiles, "cases", nil,
		"Also run your own cases in this YAML `FILE`. You can repeat the flag.")
	outputFlag(command, &output, "text", "junit")
	flags.BoolVar(&options.Strict, "strict", false, "Fail on a broken SHOULD too.")
	flags.DurationVar(&options.Timeout, "timeout", 10*time.Second, "Wait this long for each call.")
	flags.DurationVar(&options.BackendTimeout, "backend-timeout", 0,
		"Expect overlapping calls to be answered in this time. The default is spec.timeout in --params, else "+
			"--timeout if you give it, else 2s.")
	flags.BoolVar(&options.Plaintext, "plaintext", false, "Connect without TLS.")
	flags.StringVar(&secure.caFile, "tls-ca-file", "", "Verify the server with the CAs in this PEM `FILE`.")
	flags.StringVar(&secure.serverName, "tls-server-name", "",
		"Require this DNS `NAME` or SPIFFE ID in the server's certificate. The default is the host of ADDRESS.")
	flags.StringVar(&secure.certFile, "tls-cert-file", "", "Show the client certificate in this PEM `FILE`.")
	flags.StringVar(&secure.keyFile, "tls-key-file", "", "Read the certificate's key from this PEM `FILE`.")
	return command
}

// readContractParams sets the params that --params stands for, and the timeout of an AdmissionBackend in it.
func readContractParams(value string, stdin io.Reader, options *contract.Options) error {
	var documents []manifest.Document
	var err error
	switch {
	case value == "":
		return nil
	case strings.HasPrefix(strings.TrimSpace(value), "{"):
		documents, err = manifest.Read("--params", strings.NewReader(value))
	default:
		documents, err = manifest.ReadFile(value, stdin)
	}
	if err != nil {
		return err
	}
	var specs []*jsondoc.Value
	for _, document := range documents {
		if document.Object.Get("kind").Text() == "AdmissionBackend" {
			specs = append(specs, document.Object.Get("spec"))
		}
	}
	switch {
	case len(specs) == 1:
		options.Params = specs[0].Get("params").Bytes()
		return readBackendTimeout(specs[0].Get("timeout"), options)
	case len(documents) == 1:
		options.Params = documents[0].Object.Bytes()
		return nil
	}
	return errors.New("--params must hold one object, or exactly one AdmissionBackend")
}

func readBackendTimeout(value *jsondoc.Value, options *contract.Options) error {
	if value.Kind() <= jsondoc.Null || options.BackendTimeout > 0 {
		return nil
	}
	timeout, err := time.ParseDuration(value.Text())
	if err != nil || timeout <= 0 {
		return fmt.Errorf("--params: spec.timeout must be a positive duration, such as 2s, not %.40q", value.Bytes())
	}
	options.BackendTimeout = timeout
	return nil
}

type contractTLS struct{ caFile, serverName, certFile, keyFile string }

func (t contractTLS) config() (*tls.Config, error) {
	config := &tls.Config{}
	if t.caFile != "" {
		authorities, err := tlsfiles.LoadAuthorities(t.caFile, slog.Default())
		if err != nil {
			return nil, err
		}
		config.RootCAs = authorities.Current()
	}
	if (t.certFile == "") != (t.keyFile == "") {
		return nil, errors.New("--tls-cert-file and --tls-key-file go together")
	}
	if t.certFile != "" {
		pair, err := tlsfiles.LoadKeyPair(t.certFile, t.keyFile, slog.Default())
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{*pair.Current()}
	}
	if !strings.HasPrefix(t.serverName, "spiffe://") {
		config.ServerName = t.serverName
		return config, nil
	}
	// crypto/tls knows only host names, so VerifyPeer checks both the chain and the ID.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		return tlsfiles.VerifyPeer(state, config.RootCAs, x509.ExtKeyUsageServerAuth, []string{t.serverName})
	}
	return config, nil
}
