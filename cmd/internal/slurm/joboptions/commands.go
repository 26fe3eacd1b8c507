package joboptions

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// This file derives from the table what each command needs.

// SbatchOptions returns the options that describe a job, as sbatch takes them.
func (p *Parser) SbatchOptions() getopt.Table {
	return p.options(true, func(r *row) []string { return prefixed("SBATCH_", r.Variables) })
}

// SallocOptions returns the options that describe a job, as salloc takes them.
func (p *Parser) SallocOptions() getopt.Table {
	return p.options(false, func(r *row) []string { return prefixed("SALLOC_", r.Variables) })
}

// SrunOptions returns the options that describe a job, as srun takes them inside or outside a job.
func (p *Parser) SrunOptions(inJob bool) getopt.Table {
	return p.options(false, func(r *row) []string {
		if inJob {
			return r.srun.always
		}
		if r.srun.always != nil {
			return slices.Concat(r.srun.outsideJob, r.srun.always)
		}
		return append(prefixed("SLURM_", r.Variables), r.srun.outsideJob...)
	})
}

func (p *Parser) options(batch bool, variables func(*row) []string) getopt.Table {
	unsupported := unsupportedOptions()
	table := make(getopt.Table, 0, len(p.rows)+len(unsupported))
	add := func(r *row) {
		option := withValueHelp(r.Option)
		option.Variables = slices.Concat(r.everywhere, variables(r))
		table = append(table, option)
	}
	for i := range p.rows {
		if batch || !p.rows[i].batchOnly {
			add(&p.rows[i])
		}
	}
	var plain row
	for _, option := range unsupported {
		plain.Option = option
		add(&plain)
	}
	return table
}

func prefixed(prefix string, names []string) []string {
	var full []string
	for _, name := range names {
		full = append(full, prefix+name)
	}
	return full
}

// ShapeInExistingJob copies to a step's shape the options that apply when srun runs inside a job.
func (p *Parser) ShapeInExistingJob(shape *peer.StepShape, asked *rpc.Resources) {
	p.shape(inExistingJob, shape, asked)
}

// ShapeInOwnJob copies to a step's shape the options that apply when srun has made the job for it.
func (p *Parser) ShapeInOwnJob(shape *peer.StepShape, asked *rpc.Resources) {
	p.shape(inOwnJob, shape, asked)
}

// TakesPart reports whether some option asks for a part of the job's CPUs or GPUs.
func (p *Parser) TakesPart(asked *rpc.Resources) bool {
	part := new(peer.StepShape)
	p.shape(takesPart, part, asked)
	return proto.Size(part) > 0
}

func (p *Parser) shape(flag stepFlags, shape *peer.StepShape, asked *rpc.Resources) {
	for i := range p.rows {
		if s := p.rows[i].step; s.flags&flag != 0 {
			s.set(shape, asked)
		}
	}
}

// An UpdateKey is something about a job that scontrol update can change.
type UpdateKey struct {
	Name string
	// Fields are the paths of the fields of rpc.JobSpec that the key changes.
	Fields []string
	// Set parses a value into the parser's Options.
	Set getopt.Setter
}

// UpdateKeys returns the keys of the options that scontrol update takes.
func (p *Parser) UpdateKeys() []UpdateKey {
	var keys []UpdateKey
	for i := range p.rows {
		r := &p.rows[i]
		for name := range strings.FieldsSeq(r.update.keys) {
			keys = append(keys, UpdateKey{Name: name, Fields: strings.Fields(r.update.fields), Set: r.Set})
		}
	}
	return keys
}

// A ShowKey is a line of scontrol show job. The line is left out if its value is empty.
type ShowKey struct {
	Name  string
	Value func(view.Job) string
}

// ShowKeys returns the keys of the options that scontrol show job prints on lines of their own, sorted by name.
func (p *Parser) ShowKeys() []ShowKey {
	var keys []ShowKey
	for i := range p.rows {
		if s := p.rows[i].show; s.key != "" {
			keys = append(keys, ShowKey{s.key, s.value})
		}
	}
	slices.SortFunc(keys, func(a, b ShowKey) int { return strings.Compare(a.Name, b.Name) })
	return keys
}
