package request

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// export is the value of --export.
type export struct {
	text  string   // as it was given; empty for plain ALL
	all   bool     // the whole environment is passed on
	login bool     // the login environment stands in for it
	items []string // NAME or NAME=value
}

func parseExport(s string) (export, error) {
	items, err := splitQuoted(s)
	if err != nil {
		return export{}, err
	}
	e := export{text: s, login: true}
	for _, item := range items {
		switch strings.ToUpper(item) {
		case "ALL":
			e.all, e.login = true, false
		case "NIL":
			e.login = false
		case "NONE", "":
		default:
			if item[0] == '=' {
				return export{}, fmt.Errorf("%.40q has no name before the =", item)
			}
			e.items = append(e.items, item)
		}
	}
	if e.all && len(e.items) == 0 {
		e.text = ""
	}
	return e, nil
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

// Environment returns the variables that the job gets from its submitter.
func (r *Request) Environment() [][]byte {
	var entries [][]byte
	places := make(map[string]int, len(r.console.Environment))
	set := func(name, entry string) {
		if i, seen := places[name]; seen {
			entries[i] = []byte(entry)
			return
		}
		places[name], entries = len(entries), append(entries, []byte(entry))
	}
	_, holdsGPUs := r.console.LookupEnv("SLURM_JOB_GPUS")
	for _, entry := range r.console.Environment {
		name, _, valid := strings.Cut(entry, "=")
		stale := describesJob(name) || slices.Contains(remoteVariables[:], name) || holdsGPUs && slices.Contains(gpuVariables[:], name)
		if valid && name != "" && !stale && (r.export.all || strings.HasPrefix(name, "SLURM_") || name == "QUORATE_SOCKET") {
			set(name, entry)
		}
	}
	for _, item := range r.export.items {
		if name, _, assigned := strings.Cut(item, "="); assigned {
			set(name, item)
		} else if value, found := r.console.LookupEnv(name); found {
			set(name, name+"="+value)
		}
	}
	if r.distribution != "" {
		set("SLURM_DISTRIBUTION", "SLURM_DISTRIBUTION="+r.distribution)
	}
	if r.export.text != "" {
		set("SLURM_EXPORT_ENV", "SLURM_EXPORT_ENV="+r.export.text)
	}
	return entries
}

// remoteVariables stay behind: a job reaches the cluster through its node, and may outlast the token.
var remoteVariables = [...]string{"QUORATE_TOKEN", "QUORATE_ADDRESSES", "QUORATE_CA"}

var gpuVariables = [...]string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"}

// jobVariables begin the names, after SLURM_, of the variables that describe a job or a step.
var jobVariables = [...]string{
	"ARRAY_", "CLUSTER_NAME", "CPU_BIND", "CPUS_", "DISTRIBUTION", "EXPORT_ENV", "GET_USER_ENV", "GPUS", "GTIDS",
	"HET_", "JOB_", "JOBID", "LAUNCH_NODE_", "LOCALID", "MEM_BIND", "MEM_PER_", "NNODES", "NODE_ALIASES", "NODEID",
	"NODELIST", "NPROCS", "NTASKS", "OPEN_MODE", "PRIO_PROCESS", "PROCID", "PTY_", "RESTART_COUNT", "SCRIPT_CONTEXT",
	"SRUN_COMM_", "STEP", "SUBMIT_", "TASK_PID", "TASKS_PER_NODE", "THREADS_PER_CORE", "TOPOLOGY_", "TRES_", "UMASK",
	"WORKING_CLUSTER",
}

var otherJobVariables = [...]string{"SLURMD_NODENAME", "QUORATE_FIRST_NODE", "PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_JOBID"}

// describesJob reports whether a variable would mislead a new job by describing the one that submits it.
func describesJob(name string) bool {
	rest, ours := strings.CutPrefix(name, "SLURM_")
	return slices.Contains(otherJobVariables[:], name) ||
		ours && slices.ContainsFunc(jobVariables[:], func(prefix string) bool { return strings.HasPrefix(rest, prefix) })
}
