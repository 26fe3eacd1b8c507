package rest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/slurm/sbatch"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// repeatHeader lets a client repeat a submission whose answer it did not get. Slurm has no such thing.
const repeatHeader = "Idempotency-Key"

type submitResponse struct {
	JobID   uint64 `json:"job_id"`
	StepID  string `json:"step_id"`
	Message string `json:"job_submit_user_msg"`
	slurmjson.Envelope
}

func submitFields() []field {
	return []field{
		{key: "script"},
		{key: "job", kind: object, name: "JobDescription", members: jobFields(false), takesZero: true},
		{key: "jobs", kind: objects, name: "JobDescription", members: jobFields(false)},
	}
}

func (c *call) submit(ctx context.Context) (*submitResponse, error) {
	body, err := c.readForm(submitFields())
	if err != nil {
		return nil, err
	}
	job, err := c.onlyJobOf(body)
	if err != nil {
		return nil, err
	}
	script, err := scriptOf(body, job)
	if err != nil {
		return nil, err
	}
	origin, err := c.originOf(job)
	if err != nil {
		return nil, err
	}
	submission := sbatch.NewSubmission(c.console("sbatch", origin))
	if err := c.setOptions(submission.Options, job); err != nil {
		return nil, err
	}
	id, err := submission.Submit(ctx, script, c.requestID())
	if err != nil {
		return nil, err
	}
	response := &submitResponse{JobID: id, StepID: "batch"}
	if lines := sbatch.DirectiveLines(script.Text); len(lines) > 0 {
		response.Message = fmt.Sprintf("the script's directives, such as that on line %d, have no effect in the REST API; give them as fields of job", lines[0])
		c.warn("%s", response.Message)
	}
	return response, nil
}

// onlyJobOf reads the description in job, or the only one in jobs.
func (c *call) onlyJobOf(body *form) (*form, error) {
	job, isSingle := body.values["job"]
	jobs, isList := body.values["jobs"]
	var components []json.RawMessage
	switch {
	case isSingle && isList:
		return nil, noDescription.because("the body has both job and jobs")
	case isSingle:
		return c.parseForm(job.raw, "job", jobFields(false))
	case !isList || json.Unmarshal(jobs.raw, &components) != nil:
		return nil, noDescription.because("the body needs job, an object that describes the job")
	case len(components) > 1:
		return nil, notSupported.because("jobs: heterogeneous jobs are not supported, and %d descriptions ask for one", len(components))
	}
	return c.parseForm(components[0], "jobs[0]", jobFields(false))
}

func scriptOf(body, job *form) (request.Script, error) {
	beside, within := body.values["script"].text, job.values["script"].text
	switch {
	case beside == "" && within == "":
		return request.Script{}, noScript.because("%sscript is missing", job.path)
	case beside != "" && within != "" && beside != within:
		return request.Script{}, invalidQuery.because("script and %sscript differ", job.path)
	}
	script := request.Script{Text: []byte(cmp.Or(within, beside))}
	if argv := job.values["argv"].items; len(argv) > 0 {
		script.Path, script.Arguments = argv[0], argv[1:]
	}
	return script, nil
}

// originOf takes from a description what sbatch takes from its process.
func (c *call) originOf(job *form) (*request.Origin, error) {
	origin := c.origin()
	origin.Directory = job.values["current_working_directory"].text
	if !path.IsAbs(origin.Directory) {
		return nil, invalidQuery.because("%scurrent_working_directory must be set to an absolute path", job.path)
	}
	for _, entry := range job.values["environment"].items {
		name, value, _ := strings.Cut(entry, "=") // FirecREST leaves out the = of a variable that is empty.
		if name == "" {
			return nil, invalidQuery.because("%senvironment: %.40q has no name", job.path, entry)
		}
		origin.Environment = append(origin.Environment, name+"="+value)
	}
	if len(origin.Environment) == 0 {
		return nil, noEnvironment.because(`%senvironment must have at least one variable, as in ["PATH=/usr/bin:/bin"]`, job.path)
	}
	given, hasLimits := job.values["rlimits"]
	if !hasLimits {
		return origin, nil
	}
	soft, err := c.parseForm(given.raw, job.path+"rlimits", limitFields())
	if err != nil {
		return nil, err
	}
	for _, name := range limits.Resources {
		if v, isSet := soft.values[strings.ToLower(name)]; isSet && v.infinite {
			origin.Limits = append(origin.Limits, &rpc.ResourceLimit{Name: name})
		} else if isSet {
			origin.Limits = append(origin.Limits, &rpc.ResourceLimit{Name: name, Soft: new(uint64(v.count))})
		}
	}
	return origin, nil
}

// setOptions gives sbatch the options that a description stands for.
func (c *call) setOptions(options getopt.Table, job *form) error {
	if _, given := job.values["job_id"]; given {
		return notSupported.because("%sjob_id: it is not supported: the cluster picks the id", job.path)
	}
	if job.values["hold"].text == "true" {
		job.add("hold", "")
	}
	job.add("propagate", "ALL") // The origin has only the limits that the description gives.
	return c.setAll(options, job.settings)
}

// setAll gives a command's options their values.
func (c *call) setAll(options getopt.Table, settings []setting) error {
	for _, s := range settings {
		if err := c.setOption(options, s); err != nil {
			return inField(s.field, err)
		}
	}
	return nil
}

func (c *call) setOption(options getopt.Table, s setting) error {
	i := slices.IndexFunc(options, func(o getopt.Option) bool { return slices.Contains(o.Long, s.name) })
	switch {
	case i < 0:
		return notSupported.because("it is not supported, and nor is the option --%s", s.name)
	case options[i].Support == getopt.Refused:
		return notSupported.because("it is not supported: %s", options[i].Help)
	case options[i].Support == getopt.Ignored:
		c.warn("%s has no effect: %s", s.field, options[i].Help)
		return nil
	}
	return options[i].Set(s.value)
}

// requestID returns the id that the client has chosen, or "" for a random one.
func (c *call) requestID() string {
	key := c.Header.Get(repeatHeader)
	if key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}
