package joboptions

import (
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// A row is all that Slurm's commands know about one option. Only Option is required.
type row struct {
	// Option gives the spellings, the parser and the help. Its variables lack the command's prefix, such as SBATCH_.
	getopt.Option
	// batchOnly marks an option that means nothing without a script, so that srun and salloc lack it.
	batchOnly bool
	// everywhere are variables, with their full names, that every command reads before its own.
	everywhere []string

	update update
	show   show
	step   step
	srun   srunVariables
}

// update says how scontrol update takes an option. Both are lists with spaces between their items.
type update struct {
	keys   string // the key and its aliases
	fields string // the paths of the fields of rpc.JobSpec that the option sets
}

// show says how scontrol show job prints an option. An empty value prints nothing.
type show struct {
	key   string
	value func(view.Job) string
}

// step says how srun passes an option on to a step.
type step struct {
	flags stepFlags
	set   func(*peer.StepShape, *rpc.Resources)
}

type stepFlags int

const (
	// inExistingJob passes the option on when srun runs inside a job.
	inExistingJob stepFlags = 1 << iota
	// inOwnJob passes it on when srun has made a job for the step. Most options then only size the job, and the
	// step fills it.
	inOwnJob
	// takesPart marks an option by which a step asks for a part of the job's CPUs or GPUs.
	takesPart
)

// srunVariables are the exceptions to srun's rule for variables. The rule is that srun reads the row's variables
// with the prefix SLURM_, and only outside a job: inside one they describe that job, and ask nothing of a step.
type srunVariables struct {
	outsideJob []string // read outside a job, the weakest first
	always     []string // read inside a job too
}
