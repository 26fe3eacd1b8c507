package variables

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/quorate/quorate/rpc"
)

// dialect is the variables of one batch system.
type dialect struct {
	// One table for each scope. The hook's must hold no free text of the user's, because hooks run as root.
	site, hook, job, node, script, step, task, taskHook table

	// pid is the variable that has a script's or a task's own process id, which is known only once it has been made.
	pid string
	// counts are the numbers of nodes and tasks, which a step may ask to keep as its client has them.
	counts []string
	// notInherited are the variables that a script never takes from its submitter. A job that is submitted from
	// inside another would mistake them for its own.
	notInherited []string
	// gpuMarker is set in a job that has GPUs. An environment that has it comes from such a job, so its gpuVariables
	// describe that job's GPUs and are not inherited either.
	gpuMarker    string
	gpuVariables []string
	// gpuCounts are those of them that a step sets anew.
	gpuCounts []string
}

var dialects = map[rpc.Dialect]*dialect{
	rpc.Dialect_DIALECT_UNSPECIFIED: &slurm,
}

// dialect returns the job's dialect. It is Slurm's for a subject without a job, and for a dialect that this program
// does not know.
func (s *Subject) dialect() *dialect { return cmp.Or(dialects[s.spec().GetDialect()], &slurm) }

// OfSite returns the whole environment of a site's program that is about no job.
func (s *Subject) OfSite() List { return append(commonSite.list(s), s.dialect().site.list(s)...) }

// OfHook returns the whole environment of the "prolog" or the "epilog".
func (s *Subject) OfHook(kind string) List {
	ofHook := *s
	ofHook.hook = kind
	return slices.Concat(s.OfSite(), s.dialect().hook.list(&ofHook), selectGPUs(s.GPUs))
}

// Defaults returns the variables that the script and the tasks get unless they have them already.
func (s *Subject) Defaults() List { return commonDefaults.list(s) }

// OfJob describes the whole job. Only the job's first node knows enough for it.
func (s *Subject) OfJob() List { return append(s.dialect().job.list(s), commonJob.list(s)...) }

// OfNode describes the job's part of this node.
func (s *Subject) OfNode() List { return append(s.dialect().node.list(s), selectGPUs(s.GPUs)...) }

// OfScript returns what the script alone is told.
func (s *Subject) OfScript() List { return s.dialect().script.list(s) }

// OfStep returns what all of a step's tasks on this node are told.
func (s *Subject) OfStep() List { return s.dialect().step.list(s) }

// OfTask returns what one task alone is told.
func (s *Subject) OfTask() List { return append(s.dialect().task.list(s), s.selectTaskGPUs()...) }

// OfTaskHook returns what the task "prolog" or "epilog" is told, beside the variables of its script or task.
func (s *Subject) OfTaskHook(kind string) List {
	ofHook := *s
	ofHook.hook = kind
	return s.dialect().taskHook.list(&ofHook)
}

// PIDVariable returns the name under which a script or a task is told its process id.
func (s *Subject) PIDVariable() string { return s.dialect().pid }

// OfStepWithCounts is OfStep with the numbers of nodes and tasks that the step's client sent, or else with the job's.
func (s *Subject) OfStepWithCounts(sent [][]byte) List {
	counts := s.dialect().counts
	kept := slices.DeleteFunc(slices.Clone(sent), func(entry []byte) bool { return !hasName(entry, counts) })
	return append(without(s.OfStep(), counts), kept...)
}

// InheritedByScript returns what the script keeps of the environment that was submitted.
func (s *Subject) InheritedByScript() List {
	submitted := s.Launch.GetEnvironment()
	dropped := s.staleGPUVariables(submitted)
	for _, d := range dialects { // The job that it was submitted from may be of any dialect.
		dropped = append(dropped, d.notInherited...)
	}
	return s.withMovedRanks(without(submitted, dropped))
}

// InheritedByTask returns what a task keeps of the environment that its step's client sent.
func (s *Subject) InheritedByTask(sent [][]byte) List {
	return without(sent, s.staleGPUVariables(sent))
}

// InheritedFromNode returns what a task keeps of the variables of the scope Node. Its step says how many GPUs it has.
func (s *Subject) InheritedFromNode(node [][]byte) List { return without(node, s.dialect().gpuCounts) }

// staleGPUVariables returns the names that would describe other GPUs than the job's if it took them from an environment.
func (s *Subject) staleGPUVariables(environment [][]byte) (names []string) {
	for _, d := range dialects {
		marker := []byte(d.gpuMarker + "=")
		if slices.ContainsFunc(environment, func(entry []byte) bool { return bytes.HasPrefix(entry, marker) }) {
			names = append(names, d.gpuVariables...)
		}
	}
	if len(names) > 0 || len(s.GPUs) > 0 {
		names = append(names, deviceVariables...)
	}
	return names
}

func without(environment [][]byte, names []string) List {
	return slices.DeleteFunc(slices.Clone(environment), func(entry []byte) bool { return hasName(entry, names) })
}

func hasName(entry []byte, names []string) bool {
	name, _, _ := bytes.Cut(entry, []byte("="))
	return slices.Contains(names, string(name))
}
