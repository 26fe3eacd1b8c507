package ops

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/rest"
)

func restCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rest",
		Short: "Serve Slurm's REST API, and print its address",
		Long: `Serve Slurm's REST API, v0.0.42 to v0.0.44, until interrupted. Each request acts with the token that it
carries, which scontrol token issues; the server has no rights of its own. It finds the controllers
through this host's daemon, or in QUORATE_ADDRESSES and QUORATE_CA.`,
		Args: cobra.NoArgs,
	}
	var endpoint rest.Endpoint
	cmd.Flags().StringVar(&endpoint.Address, "listen", "127.0.0.1:6820", "serve at this `ADDRESS`, HOST:PORT or unix:PATH; off loopback it takes TLS")
	cmd.Flags().StringVar(&endpoint.CertificateFile, "tls-cert", "", "serve HTTPS with the certificate and its chain in this PEM `FILE`")
	cmd.Flags().StringVar(&endpoint.KeyFile, "tls-key", "", "the PEM `FILE` with that certificate's key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		listener, url, err := endpoint.Listen()
		if err != nil {
			return err
		}
		server, err := rest.New(ctx, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		if err != nil {
			return errors.Join(err, listener.Close())
		}
		fmt.Fprintln(cmd.OutOrStdout(), url)
		return server.Serve(ctx, listener)
	}
	return cmd
}
