package manual

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/slurm"
)

// The places of files below a share directory.
func manPath(name string) string  { return "man/man1/" + name + ".1" }
func bashPath(name string) string { return "bash-completion/completions/" + name }
func zshPath(name string) string  { return "zsh/site-functions/_" + name }
func fishPath(name string) string { return "fish/vendor_completions.d/" + name + ".fish" }

// Write fills two directories that are laid out like /usr/share: dir/quorate, and dir/slurm with all
// that bears a Slurm command's name.
func Write(dir string, root *cobra.Command) error {
	files := map[string]string{"quorate/" + manPath("quorate-slurm"): slurmProgramPage()}
	var walk func(cmd *cobra.Command)
	walk = func(cmd *cobra.Command) {
		files["quorate/"+manPath(pageName(cmd))] = commandPage(cmd)
		for _, member := range members(cmd) {
			walk(member)
		}
	}
	walk(root)

	var bash, zsh, fish bytes.Buffer
	if err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true)); err != nil {
		return err
	}
	files["quorate/"+bashPath(root.Name())] = bash.String()
	files["quorate/"+zshPath(root.Name())] = zsh.String()
	files["quorate/"+fishPath(root.Name())] = fish.String()

	for _, name := range slurm.Commands() {
		command := slurm.Describe(name)
		files["slurm/"+manPath(name)] = slurmPage(name, command)
		files["slurm/"+bashPath(name)] = bashCompletion(name, command)
		files["slurm/"+zshPath(name)] = zshCompletion(name, command)
		files["slurm/"+fishPath(name)] = fishCompletion(name, command)
	}
	for _, command := range slurm.Missing {
		files["slurm/"+manPath(command.Name)] = missingPage(command)
	}
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
