package slurm

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/slurm/sacct"
	"github.com/quorate/quorate/cmd/internal/slurm/sacctmgr"
	"github.com/quorate/quorate/cmd/internal/slurm/salloc"
	"github.com/quorate/quorate/cmd/internal/slurm/sbatch"
	"github.com/quorate/quorate/cmd/internal/slurm/sbcast"
	"github.com/quorate/quorate/cmd/internal/slurm/scancel"
	"github.com/quorate/quorate/cmd/internal/slurm/scontrol"
	"github.com/quorate/quorate/cmd/internal/slurm/scrontab"
	"github.com/quorate/quorate/cmd/internal/slurm/sdiag"
	"github.com/quorate/quorate/cmd/internal/slurm/seff"
	"github.com/quorate/quorate/cmd/internal/slurm/sinfo"
	"github.com/quorate/quorate/cmd/internal/slurm/sprio"
	"github.com/quorate/quorate/cmd/internal/slurm/squeue"
	"github.com/quorate/quorate/cmd/internal/slurm/sreport"
	"github.com/quorate/quorate/cmd/internal/slurm/srun"
	"github.com/quorate/quorate/cmd/internal/slurm/sshare"
	"github.com/quorate/quorate/cmd/internal/slurm/sstat"
)

type entry struct {
	name  string
	build func(*console.Console) console.Command
}

var commands = []entry{
	{"sbatch", sbatch.New},
	{"srun", srun.New},
	{"salloc", salloc.New},
	{"sattach", srun.NewAttach},
	{"sbcast", sbcast.New},
	{"squeue", squeue.New},
	{"sinfo", sinfo.New},
	{"scancel", scancel.New},
	{"scontrol", scontrol.New},
	{"scrontab", scrontab.New},
	{"sprio", sprio.New},
	{"sacct", sacct.New},
	{"sstat", sstat.New},
	{"sacctmgr", sacctmgr.New},
	{"sshare", sshare.New},
	{"sreport", sreport.New},
	{"seff", seff.New},
	{"sdiag", sdiag.New},
}

// Links returns the names that quorate-slurm is linked as: those of Commands and of Missing.
func Links() []string {
	names := Commands()
	for _, command := range Missing {
		names = append(names, command.Name)
	}
	return names
}

// Commands returns the names of the commands that quorate-slurm has.
func Commands() []string {
	names := make([]string, len(commands))
	for i, command := range commands {
		names[i] = command.name
	}
	return names
}

// Main runs the command that args[0] names, or else args[1], and returns its exit status.
func Main(ctx context.Context, args, environment []string, stdin io.Reader, stdout, stderr io.Writer) int {
	return runWithFiles(ctx, console.HostFiles{}, args, environment, stdin, stdout, stderr)
}

func runWithFiles(ctx context.Context, files console.Files, args, environment []string, stdin io.Reader, stdout, stderr io.Writer) int {
	for skip, arg := range args[:min(len(args), 2)] {
		name := filepath.Base(arg)
		if i := slices.IndexFunc(commands, func(e entry) bool { return e.name == name }); i >= 0 {
			c := console.New(name, environment, stdin, stdout, stderr)
			c.Files = files
			return c.Run(ctx, commands[i].build(c), args[skip+1:])
		}
		if i := slices.IndexFunc(Missing[:], func(m MissingCommand) bool { return m.Name == name }); i >= 0 {
			fmt.Fprintf(stderr, "%s: error: %s %s\n", name, Missing[i].Refusal(), Missing[i].Instead)
			return 1
		}
	}
	usage := "Usage: quorate-slurm COMMAND [ARGUMENTS...], or run it through a link named COMMAND\n" +
		"Commands: " + strings.Join(Commands(), ", ")
	switch strings.Join(args[min(len(args), 1):], " ") {
	case "-h", "--help":
		fmt.Fprintln(stdout, usage)
	case "-V", "--version":
		fmt.Fprintln(stdout, console.Version)
	default:
		fmt.Fprintln(stderr, usage)
		return 1
	}
	return 0
}

// Describe returns what the help of one of Commands is made from.
func Describe(name string) console.Command {
	i := slices.IndexFunc(commands, func(e entry) bool { return e.name == name })
	return commands[i].build(console.New(name, nil, nil, io.Discard, io.Discard))
}
