package rest

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/joboptions"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc"
)

type updateResponse struct {
	// Results is for the tasks of an array that an update failed on. Here the first such failure is the request's error.
	Results []struct{} `json:"results"`
	slurmjson.Envelope
}

func (c *call) updateJob(ctx context.Context) (*updateResponse, error) {
	ref, err := c.jobInPath()
	if err != nil {
		return nil, err
	}
	job, err := c.readForm(jobFields(true))
	if err != nil {
		return nil, err
	}
	changes, err := c.changesOf(job, ref)
	if err != nil {
		return nil, err
	}
	id := notation.FormatJob(ref)
	hold, holdGiven := job.values["hold"]
	if len(changes) == 0 && !holdGiven {
		return nil, invalidQuery.because("the body has no field to change")
	}
	if len(changes) > 0 {
		if _, err := c.scontrol(ctx, append([]string{"update", "JobId=" + id}, changes...)...); err != nil {
			return nil, err
		}
	}
	switch hold.text {
	case "true":
		_, err = c.scontrol(ctx, "hold", id)
	case "false":
		_, err = c.scontrol(ctx, "release", id)
	}
	return nil, err
}

// changesOf returns the settings of scontrol update that a description stands for.
func (c *call) changesOf(job *form, ref *rpc.JobRef) (changes []string, err error) {
	const fixed = "%s: it cannot be changed once a job has been submitted"
	for _, key := range []string{"script", "argv", "environment", "rlimits"} {
		if _, given := job.values[key]; given {
			return nil, notSupported.because(fixed, key)
		}
	}
	if id, given := job.values["job_id"]; given && id.text != fmt.Sprint(ref.GetId()) {
		return nil, invalidQuery.because("job_id is %s, but the path names job %d", id.text, ref.GetId())
	}
	if job.values["priority"].infinite {
		changes = append(changes, "Priority=-1")
	}
	options := joboptions.NewParser(c.console("scontrol", c.origin()))
	for _, s := range job.settings {
		switch key := options.UpdateKeyOf(s.name); {
		case s.name == "requeue":
			changes = append(changes, "Requeue=1")
		case s.name == "no-requeue":
			changes = append(changes, "Requeue=0")
		case key == "":
			return nil, notSupported.because(fixed, s.field)
		default:
			changes = append(changes, key+"="+s.value)
		}
	}
	return changes, nil
}
