package request

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc/containerspec"
)

// Export says which of the origin's variables a job gets. The zero value passes on all of them.
type Export struct {
	Base Base
	// Variables are added to the base. Each is NAME=value, or the NAME of one of the origin's variables.
	Variables []string
	// Text is the option's value as the user wrote it, and is empty for plain ALL. The job gets it in
	// SLURM_EXPORT_ENV.
	Text string
}

// Base is the environment that a job starts from. With any base, the job gets QUORATE_SOCKET and the user's own
// SLURM_* settings.
type Base int

// The bases, each with its word in --export.
const (
	OriginEnvironment Base = iota // ALL
	LoginEnvironment              // NONE: the user's login environment, which the node works out
	EmptyEnvironment              // NIL
)

// ParseExport reads a list of ALL, NONE, NIL, NAME and NAME=value.
func ParseExport(s string) (Export, error) {
	items, err := splitQuoted(s)
	if err != nil {
		return Export{}, err
	}
	e := Export{Base: LoginEnvironment, Text: s}
	for _, item := range items {
		switch strings.ToUpper(item) {
		case "ALL":
			e.Base = OriginEnvironment
		case "NIL":
			if e.Base != OriginEnvironment {
				e.Base = EmptyEnvironment
			}
		case "NONE", "":
		default:
			if item[0] == '=' {
				return Export{}, fmt.Errorf("%.40q has no name before the =", item)
			}
			e.Variables = append(e.Variables, item)
		}
	}
	if e.Base == OriginEnvironment && len(e.Variables) == 0 {
		e.Text = ""
	}
	return e, nil
}

// ParseVariables reads entries of NAME=value that NUL bytes separate, as env -0 writes them. The result is not nil.
func ParseVariables(text string) ([]string, error) {
	entries := []string{}
	for i, entry := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\x00") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		if strings.IndexByte(entry, '=') < 1 {
			return nil, fmt.Errorf("entry %d is not NAME=value; NUL bytes separate the entries", i+1)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// splitQuoted splits at commas, but not within quotes that open an item or its value, and removes
// those quotes.
func splitQuoted(s string) ([]string, error) {
	var items []string
	var item []byte
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == ',':
			items, item = append(items, string(item)), item[:0]
		case (c == '"' || c == '\'') && (len(item) == 0 || slices.Index(item, '=') == len(item)-1):
			quoted, _, closed := strings.Cut(s[i+1:], string(c))
			if !closed {
				return nil, errors.New("a quote is not closed")
			}
			item, i = append(item, quoted...), i+len(quoted)+1
		default:
			item = append(item, c)
		}
	}
	return append(items, string(item)), nil
}

// environment returns the variables that the job gets from its origin, and then these.
func environment(o *Options, origin *Origin, defaults [][2]string) [][]byte {
	var entries [][]byte
	places := make(map[string]int, len(origin.Environment))
	set := func(name, entry string) {
		if i, seen := places[name]; seen {
			entries[i] = []byte(entry)
			return
		}
		places[name], entries = len(entries), append(entries, []byte(entry))
	}
	_, holdsGPUs := origin.lookup("SLURM_JOB_GPUS")
	_, inJob := origin.lookup("SLURM_JOB_ID")
	stale := func(name string) bool {
		return describesJob(name) || slices.Contains(remoteVariables[:], name) || holdsGPUs && slices.Contains(gpuVariables[:], name) ||
			inJob && hasPrefix(name, bindingVariables[:]) || name == "SLURM_HINT" // The job's steps inherit what has come of that.
	}
	for _, entry := range origin.Environment {
		name, _, valid := strings.Cut(entry, "=")
		exported := o.ExportFile == nil && (o.Export.Base == OriginEnvironment || strings.HasPrefix(name, "SLURM_"))
		if valid && name != "" && !stale(name) && (exported || name == "QUORATE_SOCKET") {
			set(name, entry)
		}
	}
	for _, entry := range o.ExportFile {
		if name, _, _ := strings.Cut(entry, "="); !stale(name) { // The file may well have been written by env -0.
			set(name, entry)
		}
	}
	for _, item := range o.Export.Variables {
		if name, _, assigned := strings.Cut(item, "="); assigned {
			set(name, item)
		} else if value, found := origin.lookup(name); found {
			set(name, name+"="+value)
		}
	}
	for _, variable := range defaults {
		set(variable[0], variable[0]+"="+variable[1])
	}
	if o.Export.Text != "" {
		set("SLURM_EXPORT_ENV", "SLURM_EXPORT_ENV="+o.Export.Text)
	}
	return entries
}

// remoteVariables are never passed on, because a job reaches the cluster through its node and may outlive the token.
var remoteVariables = [...]string{"QUORATE_TOKEN", "QUORATE_ADDRESSES", "QUORATE_CA"}

// gpuVariables are not passed on from inside a job that has GPUs, because they name that job's GPUs.
var gpuVariables = [...]string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"}

// jobVariables begin the names, after SLURM_, of the variables that describe a job or a step.
var jobVariables = [...]string{
	"ARBITRARY_NODELIST", "ARRAY_", "CLUSTER_NAME", "CPUS_", "DIST_PLANESIZE", "DISTRIBUTION", "EXPORT_ENV", "GET_USER_ENV", "GPUS", "GTIDS",
	"HET_", "JOB_", "JOBID", "LAUNCH_NODE_", "LOCALID", "MEM_PER_", "NNODES", "NODE_ALIASES", "NODEID",
	"NODELIST", "NPROCS", "NTASKS", "OPEN_MODE", "PRIO_PROCESS", "PROCID", "PTY_", "RESTART_COUNT", "SCRIPT_CONTEXT",
	"SHARDS_ON_NODE", "SRUN_COMM_", "STEP", "SUBMIT_", "TASK_PID", "TASKS_PER_NODE", "THREADS_PER_CORE", "TOPOLOGY_", "TRES_", "UMASK",
	"WORKING_CLUSTER",
}

// bindingVariables are such beginnings too, but outside a job they are the user's own settings.
var bindingVariables = [...]string{"CPU_BIND", "GPU_BIND", "MEM_BIND", "OVERCOMMIT"}

var otherJobVariables = [...]string{
	"SLURMD_NODENAME", "QUORATE_FIRST_NODE", containerspec.JobVariable, containerspec.WorkDirVariable, "PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_JOBID",
}

// describesJob reports whether a variable would mislead a new job by describing the one that submits it.
func describesJob(name string) bool {
	return slices.Contains(otherJobVariables[:], name) || hasPrefix(name, jobVariables[:])
}

// hasPrefix reports whether a name begins with SLURM_ and then one of some prefixes.
func hasPrefix(name string, prefixes []string) bool {
	rest, ours := strings.CutPrefix(name, "SLURM_")
	return ours && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(rest, prefix) })
}
