package ops

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/manual"
	"github.com/quorate/quorate/cmd/internal/slurm"
)

func linksCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "links DIR",
		Short: "Make sbatch, squeue and the rest in a directory, as links to quorate-slurm",
		Long: `Make sbatch, squeue and the rest in a directory, as links to the quorate-slurm that is beside this
program. If one of those names is taken by anything else, nothing is made.`,
		Example: `  quorate links "$(go env GOPATH)/bin"`,
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return makeLinks(args[0]) },
	}
}

func makeLinks(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	target := filepath.Join(filepath.Dir(self), "quorate-slurm")
	program, err := os.Stat(target)
	if err != nil {
		return fmt.Errorf("quorate-slurm must be beside quorate: %w", err)
	}
	var missing []string
	for _, name := range slurm.Links() {
		link := filepath.Join(dir, name)
		if _, err := os.Lstat(link); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, link)
		} else if existing, err := os.Stat(link); err != nil || !os.SameFile(existing, program) {
			return fmt.Errorf("%s exists and is not a link to %s", link, target)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, link := range missing {
		if err := os.Symlink(target, link); err != nil {
			return err
		}
	}
	return nil
}

func manualsCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manuals DIR",
		Short:  "Write the man pages and shell completions of the packages",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(cmd *cobra.Command, args []string) error { return manual.Write(args[0], cmd.Root()) },
	}
}
