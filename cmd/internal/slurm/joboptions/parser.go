package joboptions

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/rpc"
)

// Component is the argument that begins another part of a heterogeneous job.
const Component = ":"

// ErrHeterogeneous refuses a Component.
var ErrHeterogeneous = errors.New("heterogeneous jobs are not supported, and a lone : asks for one")

// Parser collects the options of one job.
type Parser struct {
	// Options holds what has been parsed. A command may also set its fields directly.
	Options request.Options
	// IgnoreHostFile keeps Build from reading the file that SLURM_HOSTFILE names.
	IgnoreHostFile bool

	console       *console.Console
	rows          []row
	inEnvironment bool // the options that are being applied came from variables
	expedited     bool // --requeue=expedite has turned on auto-resume
}

// NewParser returns a parser that has seen no option.
func NewParser(c *console.Console) *Parser {
	p := &Parser{console: c}
	p.rows = slices.Concat(p.generalRows(), p.resourceRows(), p.placementRows(), p.timeRows(), p.containerRows(), p.recoveryRows())
	return p
}

// Reset forgets every option that was applied.
func (p *Parser) Reset() { p.Options, p.expedited = request.Options{}, false }

// Apply applies the options that came from variables, and then those of the command line.
func (p *Parser) Apply(variables, line []getopt.Use) error {
	p.inEnvironment = true
	err := getopt.Apply(variables)
	p.inEnvironment = false
	if err != nil {
		return err
	}
	// A hint on the command line overrules what variables say of threads.
	if res := &p.Options.Resources; Gives(line, "hint") {
		if Gives(variables, "threads-per-core") {
			res.ThreadsPerCore = 0
		}
		if Gives(variables, "ntasks-per-core") {
			res.TasksPerCore = 0
		}
	}
	return getopt.Apply(line)
}

// Gives reports whether the option of this long name is among some uses.
func Gives(uses []getopt.Use, name string) bool {
	return slices.ContainsFunc(uses, func(use getopt.Use) bool { return slices.Contains(use.Option.Long, name) })
}

// DemoteMemory turns the memory options applied so far into the fallback, so that a later option of any unit
// replaces them. If there is a size for each node, it drops the others.
func (p *Parser) DemoteMemory() {
	o := &p.Options
	o.FallbackMemory, o.Memory = o.Memory, request.Memory{}
	if mib := o.FallbackMemory[request.PerNode]; mib != nil {
		o.FallbackMemory = request.Memory{request.PerNode: mib}
	}
}

// Build returns the request for the options and this process. It prints the warnings, and words errors as Slurm does.
func (p *Parser) Build() (*rpc.SubmitJobRequest, error) {
	origin, err := p.console.Origin(rpc.Dialect_DIALECT_UNSPECIFIED) // which is Slurm's
	if err != nil {
		return nil, err
	}
	if err := p.readPlacementVariables(); err != nil {
		return nil, err
	}
	// In a task it only says what the umask was when the step began.
	if text := p.console.Getenv("SLURM_UMASK"); text != "" && p.console.Getenv("SLURM_STEP_ID") == "" {
		mask, err := strconv.ParseUint(text, 8, 9)
		if err != nil {
			return nil, fmt.Errorf("SLURM_UMASK: %.40q is not an octal mask such as 027", text)
		}
		origin.Umask = uint32(mask)
	}
	return p.BuildFrom(origin)
}

// BuildFrom is Build for a job that does not come from this process's directory and environment.
func (p *Parser) BuildFrom(origin *request.Origin) (*rpc.SubmitJobRequest, error) {
	built, warnings, err := request.Build(&p.Options, origin)
	for _, warning := range warnings {
		p.console.Notef("Warning: %s", warning)
	}
	if errors.Is(err, request.ErrMemoryConflict) {
		return nil, console.Exit(1, fmt.Sprintf("%s: fatal: %v.", p.console.Name, err))
	}
	if list, ok := errors.AsType[*request.NodeListError](err); ok {
		return nil, p.console.Fail(1, fmt.Sprintf("invalid number of nodes (-N %d-%d)", list.Named, list.Allowed), list.Error())
	}
	if gpus, ok := errors.AsType[*request.GPUError](err); ok {
		return nil, p.console.Fail(1, invalidGres, gpus.Error())
	}
	return built, err
}
