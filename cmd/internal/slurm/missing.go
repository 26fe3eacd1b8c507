package slurm

import "fmt"

// MissingCommand is a command of Slurm's that Quorate does not have. Its name is linked all the same, so that
// Slurm's own program, further along the PATH, does not run in its place.
type MissingCommand struct {
	Name    string
	Instead string // what to use, as a sentence
}

// Missing lists those commands.
var Missing = [...]MissingCommand{
	{"strigger", "For jobs, use --mail-type, --signal or --dependency; to run a program on any event, read quorate events."},
	{"sview", "Use the dashboard, quorate ui."},
	{"sgather", "Copy each node's file to a shared directory with srun --ntasks-per-node=1."},
	{"sjstat", "Use sinfo and squeue."},
	{"sjobexitmod", "A job's record cannot be changed once it has ended; sacct -o JobID,ExitCode,DerivedExitCode,Comment shows it."},
	{"sh5util", "Jobs are not profiled; sstat, sacct and seff show what they use."},
	{"scrun", "Run containers with --container-image of srun and sbatch."},
}

// Refusal says that the command is missing.
func (m MissingCommand) Refusal() string {
	return fmt.Sprintf("This cluster runs Quorate, which has no %s.", m.Name)
}
