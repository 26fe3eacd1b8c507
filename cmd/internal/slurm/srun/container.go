package srun

import (
	"errors"
	"fmt"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/rpc/containerspec"
	"github.com/quorate/quorate/rpc/peer"
)

// checkContainer refuses options that need an image which a new job would not have. In a job that exists, only the nodes know
// whether there is one.
func (s *command) checkContainer(line []getopt.Use) error {
	c := s.request.Spec.GetContainer()
	if s.jobID != 0 || len(c.GetImage()) > 0 {
		return nil
	}
	for _, name := range []string{"container-name", "container-mounts", "container-workdir"} {
		if joboptions.Gives(line, name) {
			return fmt.Errorf("--%s needs --container-image, since this srun starts a new job", name)
		}
	}
	return nil
}

// checkRunsContainers keeps a step that wants a container from keepers of cluster version 1, which would run it without one.
func (s *command) checkRunsContainers(layout *peer.Layout) error {
	if containerspec.Wanted(s.request.Spec.GetContainer()) && !layout.GetRunsContainers() {
		return errors.New("containers need cluster version 2, and this job began at version 1; see quorate upgrade finalize")
	}
	return nil
}
