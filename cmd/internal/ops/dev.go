package ops

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/cmd/internal/dev"
	"github.com/quorate/quorate/config/units"
)

func devCommand() *cobra.Command {
	cmd := group("dev", "Run a cluster of real daemons on this machine",
		devUpCommand(), devEnvCommand(), devKillCommand(), devCrashCommand(), devStartCommand(), devDownCommand(), devRunCommand())
	cmd.PersistentFlags().String("dir", "", "the cluster's directory `D` (default: that of D/bin/quorate if that is what runs, or else .dev)")
	return cmd
}

func devDir(cmd *cobra.Command) string {
	if dir := cmd.Flag("dir").Value.String(); dir != "" {
		return dir
	}
	return dev.DefaultDir()
}

// withDevCluster returns the RunE of a command that acts on a cluster that exists.
func withDevCluster(run func(cmd *cobra.Command, cluster *dev.Cluster, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cluster, err := dev.Open(devDir(cmd))
		if err != nil {
			return err
		}
		return run(cmd, cluster, args)
	}
}

// addUpFlags adds the flags of up and run, and returns what reads them once they are parsed.
func addUpFlags(cmd *cobra.Command) func() (dev.Options, error) {
	flags := cmd.Flags()
	controllers := flags.Int("controllers", dev.DefaultControllers, "the number of controllers: 1, 3 or 5")
	nodes := flags.Int("nodes", dev.DefaultNodes, "the number of nodes")
	cpus := flags.Uint32("cpus", 0, "the `N` CPUs that each node claims (default: this machine's)")
	memory := flags.String("memory", "", "the memory that each node claims, in `MB` (default: this machine's)")
	gpus := flags.Uint32("gpus", 0, "the `N` GPUs that each node claims (default: this machine's)")
	sockets := flags.Uint32("sockets", 0, "the `N` sockets that each node claims, each with one NUMA node and its share of the GPUs")
	cores := flags.Uint32("cores-per-socket", 0, "the `N` cores that each node claims in a socket")
	threads := flags.Uint32("threads-per-core", 0, "the `N` threads that each node claims in a core")
	file := flags.String("config", "", "apply the cluster document in this `FILE`")
	return func() (dev.Options, error) {
		options := dev.Options{Warnings: cmd.ErrOrStderr()}
		if flags.Changed("controllers") {
			options.Controllers = controllers
		}
		if flags.Changed("nodes") {
			options.Nodes = nodes
		}
		if flags.Changed("cpus") {
			options.CPUs = cpus
		}
		if flags.Changed("gpus") {
			options.GPUs = gpus
		}
		if flags.Changed("sockets") {
			options.Sockets = sockets
		}
		if flags.Changed("cores-per-socket") {
			options.CoresPerSocket = cores
		}
		if flags.Changed("threads-per-core") {
			options.ThreadsPerCore = threads
		}
		if flags.Changed("memory") {
			mib, err := units.ParseMiB(*memory)
			if err != nil {
				return options, fmt.Errorf("--memory: %w", err)
			}
			options.MemoryMB = &mib
		}
		if flags.Changed("config") {
			document, _, err := readDocument(*file, cmd.ErrOrStderr())
			if err != nil {
				return options, err
			}
			options.Document = new(string(document))
		}
		return options, nil
	}
}

func devUpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start the cluster, and return when it takes jobs",
		Long:  "Start the cluster, and return when it takes jobs.\n\nState that is already in the directory is kept, and so is any size that no flag changes.",
		Args:  cobra.NoArgs,
	}
	readOptions := addUpFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := readOptions()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		cluster, err := dev.Up(ctx, devDir(cmd), options)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "The cluster is up. To use it:\n  eval \"$(%s dev env --dir %s)\"\n",
			shellWord(os.Args[0]), shellWord(cluster.Dir()))
		return nil
	}
	return cmd
}

func devRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Start the cluster, run a command on it, stop it, and exit as the command did",
		Long:  "Start the cluster, run a command on it, stop it, and exit as the command did.\n\nWithout --dir, the cluster is a new one in a temporary directory, which is removed afterwards.",
		Args:  cobra.MinimumNArgs(1),
	}
	cmd.Flags().SetInterspersed(false)
	readOptions := addUpFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := readOptions()
		if err != nil {
			return err
		}
		return dev.Run(cmd.Context(), cmd.Flag("dir").Value.String(), options, args)
	}
	return cmd
}

func devEnvCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "env",
		Short: "Print the export lines that point a shell at the cluster",
		Args:  cobra.NoArgs,
		RunE: withDevCluster(func(cmd *cobra.Command, cluster *dev.Cluster, _ []string) error {
			for _, variable := range cluster.Environment() {
				name, value, _ := strings.Cut(variable, "=")
				fmt.Fprintf(cmd.OutOrStdout(), "export %s=%s\n", name, shellWord(value))
			}
			return nil
		}),
	}
}

// shellWord quotes text for a POSIX shell, if it needs that.
func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:+"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func devKillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kill NAME",
		Short: `Signal one daemon, or "leader", and print its name`,
		Args:  cobra.ExactArgs(1),
	}
	signalName := cmd.Flags().String("signal", "KILL", "the `SIGNAL`, by name or number")
	cmd.RunE = withDevCluster(func(cmd *cobra.Command, cluster *dev.Cluster, args []string) error {
		number := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(*signalName), "SIG"))
		if n, err := strconv.Atoi(*signalName); err == nil {
			number = syscall.Signal(n)
		}
		if unix.SignalName(number) == "" {
			return fmt.Errorf("--signal: %q is not a signal such as KILL, TERM, STOP or CONT", *signalName)
		}
		name, err := cluster.Kill(cmd.Context(), args[0], number)
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), name)
		return nil
	})
	return cmd
}

func devCrashCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "crash NODE",
		Short: "Kill a node's agent, keeper and jobs at once, like a power cut",
		Args:  cobra.ExactArgs(1),
		RunE: withDevCluster(func(_ *cobra.Command, cluster *dev.Cluster, args []string) error {
			return cluster.Crash(args[0])
		}),
	}
}

func devStartCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "start NAME",
		Short: "Start one daemon again, without waiting for a quorum",
		Args:  cobra.ExactArgs(1),
		RunE: withDevCluster(func(cmd *cobra.Command, cluster *dev.Cluster, args []string) error {
			return cluster.Start(cmd.Context(), args[0])
		}),
	}
}

func devDownCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Stop every daemon and every job; the state stays",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := dev.Open(devDir(cmd))
			if errors.Is(err, dev.ErrNoCluster) {
				// Scripts call this to clean up, also after an up that was refused.
				fmt.Fprintln(cmd.ErrOrStderr(), "quorate: nothing to stop:", err)
				return nil
			} else if err != nil {
				return err
			}
			return cluster.Down()
		},
	}
}
