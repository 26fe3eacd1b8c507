package ops

import (
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/ui"
	"github.com/quorate/quorate/rpc/client"
)

func uiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a dashboard on 127.0.0.1, and print its address",
		Long:  "Serve a dashboard on 127.0.0.1 until interrupted. It acts as you, and so does anyone who has\nthe address that it prints.",
		Args:  cobra.NoArgs,
	}
	port := cmd.Flags().Uint16("port", 0, "listen on this `PORT` (default: any that is free)")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(*port)})
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		dashboard := ui.New(cluster)
		fmt.Fprintf(cmd.OutOrStdout(), "http://%s%s\n", listener.Addr(), dashboard.Path())
		host, _ := os.Hostname() // only for the hint
		fmt.Fprintf(cmd.ErrOrStderr(), "Keep that address to yourself. From another machine, first run: ssh -N -L %d:%s %s\n",
			listener.Addr().(*net.TCPAddr).Port, listener.Addr(), host)
		return dashboard.Serve(ctx, listener)
	})
	return cmd
}
