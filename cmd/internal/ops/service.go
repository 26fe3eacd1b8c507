package ops

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/peer"
)

func newLogger(out io.Writer, settings config.Daemon) *slog.Logger {
	options := &slog.HandlerOptions{Level: settings.LogLevel}
	if settings.LogJSON {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// notifyWhenServing tells systemd that the daemon is ready once its port and its socket take
// connections. It does not wait for a leader, or else the first controller to boot would never be ready.
func notifyWhenServing(ctx context.Context, kind config.Kind, settings config.Daemon, log *slog.Logger) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	addresses := map[string]string{"unix": settings.Socket}
	if kind == config.Server {
		addresses["tcp"] = settings.Listen
	} else if !settings.Login {
		addresses["tcp"] = peer.GossipAddress(settings.Listen)
	}
	for network, address := range addresses {
		for address != "" && !accepts(ctx, network, address) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
	if _, err := systemd.SdNotify(false, systemd.SdNotifyReady); err != nil {
		log.Error("cannot tell systemd that the daemon is ready", "error", err)
	}
}

func accepts(ctx context.Context, network, address string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return err == nil && conn.Close() == nil
}
