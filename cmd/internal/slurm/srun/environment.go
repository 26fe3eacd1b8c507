package srun

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
)

// environment returns what the tasks inherit, and what only srun can tell them.
func (s *command) environment() [][]byte {
	const infoLevel = 3 // of Slurm's levels of logging
	entries := slices.Clone(s.request.Environment)
	set := func(name, value string) { entries = append(entries, []byte(name+"="+value)) }
	level := infoLevel + s.verbosity
	if s.quiet {
		level--
	}
	set("SRUN_DEBUG", strconv.Itoa(level))
	set("SLURM_UMASK", fmt.Sprintf("%04o", s.request.Spec.GetUmask()))
	if joboptions.Gives(s.uses, "overcommit") {
		set("SLURM_OVERCOMMIT", "1")
	}
	if s.preserveEnv {
		for _, name := range []string{"SLURM_JOB_NUM_NODES", "SLURM_NNODES", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_TASKS_PER_NODE"} {
			if value, found := s.LookupEnv(name); found {
				set(name, value)
			}
		}
	}
	return entries
}

// addVariables gives some options that describe a job the variables which only srun reads, and whose names follow no rule.
func addVariables(table getopt.Table, inJob bool) {
	for i := range table {
		switch option := &table[i]; option.Long[0] {
		case "cpu-freq":
			option.Variables = append(option.Variables, "SLURM_CPU_FREQ_REQ")
		case "container":
			option.Variables = append(option.Variables, "SRUN_CONTAINER")
		case "container-id":
			option.Variables = append(option.Variables, "SRUN_CONTAINER_ID")
		case "oom-kill-step":
			option.Variables = append(option.Variables, "SLURM_OOM_KILL_STEP")
		case "gres":
			if inJob {
				option.Variables = append(option.Variables, "SLURM_STEP_GRES")
			}
		}
	}
}
