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
		Short: "Test a running backend against the contract, with no cluster",
		Long: `Test the backend at ADDRESS, a host and a port, against each obligation of the
contract. Every request is a dry run.

Exits with 0 if it passes, 1 if it breaks an obligation, and 2 if it could not be tested.`,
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
			case options.Plaintext == (secure != contractTLS{}):
				return errors.New("give either --plaintext, or --tls-ca-file and any other --tls flags")
			case !options.Plaintext:
				if options.TLS, err = secure.config(); err != nil {
					return err
				}
			}
			if options.Params, err = contractParams(params, command.InOrStdin()); err != nil {
				return err
			}
			report, err := contract.Run(command.Context(), args[0], options)
			if err != nil {
				return err
			}
			if err := write(report, command.OutOrStdout()); err != nil || report.Passed() {
				return err
			}
			return errNegative
		},
	}
	flags := command.Flags()
	flags.StringVar(&params, "params", "", "params as {inline YAML}, or a file with them or with an AdmissionBackend")
	flags.StringArrayVar(&options.CaseFiles, "cases", nil, "YAML file of your own cases; may be repeated")
	flags.StringVarP(&output, "output", "o", "text", "text or junit")
	flags.BoolVar(&options.Strict, "strict", false, "fail on a broken SHOULD too")
	flags.DurationVar(&options.Timeout, "timeout", 10*time.Second, "limit for each call")
	flags.BoolVar(&options.Plaintext, "plaintext", false, "connect without TLS")
	flags.StringVar(&secure.caFile, "tls-ca-file", "", "PEM file with the CAs of the backend's certificate")
	flags.StringVar(&secure.serverName, "tls-server-name", "", "DNS name or SPIFFE ID that it must hold (default: the host of ADDRESS)")
	flags.StringVar(&secure.certFile, "tls-cert-file", "", "PEM file with a client certificate")
	flags.StringVar(&secure.keyFile, "tls-key-file", "", "PEM file with its private key")
	return command
}

// contractParams returns the JSON that --params stands for.
func contractParams(value string, stdin io.Reader) ([]byte, error) {
	var documents []manifest.Document
	var err error
	switch {
	case value == "":
		return nil, nil
	case strings.HasPrefix(strings.TrimSpace(value), "{"):
		documents, err = manifest.Read("--params", strings.NewReader(value))
	default:
		documents, err = manifest.ReadFile(value, stdin)
	}
	if err != nil {
		return nil, err
	}
	var bound [][]byte
	for _, document := range documents {
		if document.Object.Get("kind").Text() == "AdmissionBackend" {
			bound = append(bound, document.Object.Get("spec", "params").Bytes())
		}
	}
	switch {
	case len(bound) == 1:
		return bound[0], nil
	case len(documents) == 1:
		return documents[0].Object.Bytes(), nil
	}
	return nil, errors.New("--params must hold one object, or exactly one AdmissionBackend")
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
