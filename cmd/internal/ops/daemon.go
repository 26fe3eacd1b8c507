package ops

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/membership"
	"github.com/quorate/quorate/server"
)

func daemonCommand(kind config.Kind) *cobra.Command {
	short, run := "Run a controller", server.Run
	if kind == config.Agent {
		short, run = "Run the agent of a node or a login host", agent.Run
	}
	cmd := &cobra.Command{
		Use:   string(kind),
		Short: short,
		Long: short + `, until SIGTERM or SIGINT.

Each flag, such as --data-dir, is also a variable (QUORATE_DATA_DIR) and a key of the settings file
(data_dir). A flag beats a variable, which beats the file.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := kind.Load(cmd.Flags())
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal ends the process at once
			log := newLogger(cmd.ErrOrStderr(), settings)
			if err := enterScope(ctx); err != nil {
				log.Error("cannot enter a scope, so systemd may be unable to restart the agent while jobs run", "error", err)
			}
			if err := proc.ProtectFromOOM(); err != nil && os.Geteuid() == 0 {
				log.Warn("cannot protect the daemon from the OOM killer", "error", err)
			}
			go notifyWhenServing(ctx, kind, settings, log)
			switch err := run(ctx, settings, log); {
			case errors.Is(err, membership.ErrRestart) && ctx.Err() == nil:
				log.Info("restarting into the program on disk")
				// Suspend the protection from the OOM killer, because an older release would pass it on to its jobs.
				defer proc.SuspendOOMProtection()()
				return membership.Restart()
			case errors.Is(err, membership.ErrRestart), errors.Is(err, membership.ErrRemoved):
				log.Info("stopping", "cause", err)
				return nil
			default:
				return err
			}
		},
	}
	cmd.Flags().AddFlagSet(kind.Flags())
	return cmd
}
