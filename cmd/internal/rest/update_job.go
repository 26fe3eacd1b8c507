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

// ownKeySetters returns the setters of the fields that scontrol update takes under keys of its own, rather than as options of sbatch.
func ownKeySetters() map[string]setter {
	zeroOrOne := func(key string) setter {
		return func(f *form, v value) error {
			return to(key)(f, value{text: map[string]string{"false": "0", "true": "1"}[v.text]})
		}
	}
	return map[string]setter{
		"requeue": zeroOrOne("Requeue"), "contiguous": zeroOrOne("Contiguous"), "minimum_cpus": to("NumCPUs"), "end_time": to("EndTime"),
		"tres_per_job": to("TresPerJob"), "tres_per_node": to("TresPerNode"), "tres_per_socket": to("TresPerSocket"), "tres_per_task": to("TresPerTask"),
		"cpus_per_tres": to("CpusPerTres"), "memory_per_tres": to("MemPerTres"),
		"shared": flags(map[string]string{"NONE": "OverSubscribe=NO", "USER": "OverSubscribe=USER", "OVERSUBSCRIBE": "OverSubscribe=YES"}),
	}
}

func updateFields() []field {
	fields, setters := jobFields(true), ownKeySetters()
	for i, f := range fields {
		if set := setters[f.key]; set != nil {
			fields[i].set = set
		}
	}
	return fields
}

func (c *call) updateJob(ctx context.Context) (*updateResponse, error) {
	ref, err := c.jobInPath()
	if err != nil {
		return nil, err
	}
	job, err := c.readForm(updateFields())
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
	options, ownKeys := joboptions.NewParser(c.console("scontrol", c.origin())), ownKeySetters()
	for _, s := range job.settings {
		key := s.name
		if ownKeys[s.field] == nil {
			key = options.UpdateKeyOf(s.name)
		}
		if key == "" {
			return nil, notSupported.because(fixed, s.field)
		}
		changes = append(changes, key+"="+s.value)
	}
	return changes, nil
}
