package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/admitgate/admitgate/gateway/internal/offline/why"
)

// WhyOptions are the flags of admitgate why.
type WhyOptions struct {
	why.Query
	AllNamespaces bool
	Output        string
	Kubeconfig    Kubeconfig
}

// Why prints the recent refusals, and the writes that failed open. Remarks go to notes.
func Why(ctx context.Context, options WhyOptions, out, notes io.Writer) error {
	write := map[string]func(*why.Answer, io.Writer) error{
		"text": (*why.Answer).WriteText, "json": (*why.Answer).WriteJSON, "yaml": (*why.Answer).WriteYAML,
	}[options.Output]
	switch {
	case write == nil:
		return fmt.Errorf("--output must be text, json or yaml, not %q", options.Output)
	case options.Since < 0:
		return errors.New("--since must not be negative")
	case options.GatewayNamespace == "":
		return errors.New("--gateway-namespace must not be empty")
	}
	client, err := options.Kubeconfig.Connect()
	if err != nil {
		return err
	}
	switch {
	case options.AllNamespaces:
		options.Namespace = ""
	case options.Namespace == "":
		if options.Namespace, err = options.Kubeconfig.ContextNamespace(); err != nil {
			return err
		}
	}
	answer, err := why.Ask(ctx, client, options.Query)
	if err != nil {
		return err
	}
	if err := write(answer, out); err != nil {
		return err
	}
	_, err = io.WriteString(notes, answer.Notes())
	return err
}
