package srun

import (
	"github.com/quorate/quorate/rpc/dialect"
	"github.com/quorate/quorate/rpc/peer"
)

// checkVersion is for a job that began at cluster version 1, whose keepers may overlook what a step asks. It refuses the options that
// are new, and warns of those that were accepted then.
func (s *command) checkVersion(id uint64, layout *peer.Layout) error {
	if layout.GetRunsContainers() {
		return nil
	}
	for _, option := range []struct {
		name       string
		given, old bool
	}{
		{"multi-prog", s.multiProg, false},
		{"task-prolog", s.taskProlog != "", false},
		{"task-epilog", s.taskEpilog != "", false},
		{"preserve-env", s.preserveEnv, false},
		{"constraint", s.jobID != 0 && s.request.Spec.GetResources().GetConstraint() != "", true},
		{"mincpus", s.jobID != 0 && s.request.Spec.GetResources().GetMinCpusPerNode() > 0, true},
		{"label", s.label && (dialect.VariesByTask(s.output) || dialect.VariesByTask(s.errorOutput)), true},
	} {
		if option.given && !option.old {
			return s.unableToCreate(id, "--"+option.name+" needs cluster version 2, and this job began at version 1; see quorate upgrade finalize")
		}
		if option.given {
			s.Notef("Warning: job %d began at cluster version 1, so its nodes may overlook --%s", id, option.name)
		}
	}
	return nil
}
