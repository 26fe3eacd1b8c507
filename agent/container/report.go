package container

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// The paths at which a container sees a job's script, and Slurm's commands.
const (
	ScriptPath  = "/.quorate/script"
	CommandsDir = "/.quorate/bin"
)

// Report is what a holder has found in its container. Its methods fit a process to that.
type Report struct {
	PID int
	// Variables are the image's, as NAME=value. So are Templates, in which ${NAME} stands for one of the job's.
	Variables, Templates [][]byte
	// Home is the owner's home directory as the container knows it.
	Home         string
	WorkDir      string   // empty if the image has none
	Entrypoint   []string // likewise
	GPULibraries bool
}

// schedulersPrefixes begin the variables that describe a job, which no image may set.
var schedulersPrefixes = []string{
	"SLURM_", "SLURMD_", "QUORATE_", "PMI_", "PMIX_RANK", "PMIX_NAMESPACE",
	variables.NVIDIADevices, variables.AMDDevices, variables.IntelDevices, "CUDA_DEVICE_ORDER",
}

var reference = regexp.MustCompile(`\$\{\w+\}`)

// Environment returns a process's variables, given those that it would have outside. As with pyxis, the image's values count
// unless the options keep the job's.
func (r *Report) Environment(job []string, options *rpc.Container, asRoot bool) []string {
	outside := map[string]string{}
	var all variables.List
	for _, entry := range job {
		name, value, _ := strings.Cut(entry, "=")
		outside[name] = value
		all = append(all, []byte(entry))
	}
	inside := map[string]string{}
	set := func(name, value string) {
		inside[name] = value
		all = append(all, []byte(name+"="+value))
	}
	fromImage := func(name, value string) {
		isSchedulers := slices.ContainsFunc(schedulersPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if _, given := outside[name]; !isSchedulers && (!given || !slices.Contains(options.GetKeptVariables(), name)) {
			set(name, value)
		}
	}
	for _, entry := range r.Variables {
		name, value, _ := strings.Cut(string(entry), "=")
		fromImage(name, value)
	}
	room := limits.Environment // A few references could otherwise fill the keeper's memory.
	for _, entry := range r.Templates {
		name, value, _ := strings.Cut(string(entry), "=")
		fromImage(name, reference.ReplaceAllStringFunc(value, func(found string) string {
			text := outside[found[2:len(found)-1]]
			text = text[:min(len(text), room)]
			room -= len(text)
			return text
		}))
	}
	if _, given := outside["HOME"]; asRoot || !given {
		fromImage("HOME", r.Home)
	}

	extend := func(name, dir string) {
		if list := cmp.Or(inside[name], outside[name]); !slices.Contains(strings.Split(list, ":"), dir) {
			set(name, strings.TrimPrefix(list+":"+dir, ":"))
		}
	}
	extend("PATH", CommandsDir)
	if r.GPULibraries {
		extend("LD_LIBRARY_PATH", gpuLibraries)
	}
	if options.GetEntrypoint() { // Apptainer's script for an entry point would otherwise evaluate the command's words.
		set("SINGULARITY_NO_EVAL", "1")
		set("APPTAINER_NO_EVAL", "1")
	}
	// PWD names a directory outside.
	return slices.DeleteFunc(all.Strings(), func(entry string) bool { return strings.HasPrefix(entry, "PWD=") })
}

// Dirs returns the directories of which a process runs in the first that it can enter, given the one that it would have outside.
func (r *Report) Dirs(options *rpc.Container, outside string) []string {
	switch {
	case len(options.GetWorkDir()) > 0:
		return []string{string(options.GetWorkDir())}
	case r.WorkDir != "" && r.WorkDir != "/":
		return []string{r.WorkDir, outside, "/"}
	}
	return []string{outside, "/"}
}

// Command puts the image's entry point before a command, if the options ask for that.
func (r *Report) Command(options *rpc.Container, command []string) []string {
	if !options.GetEntrypoint() {
		return command
	}
	if dir := string(options.GetWorkDir()); dir != "" && slices.Contains(r.Entrypoint, enrootScript) {
		// That script leaves the directory for the image's.
		command = slices.Concat([]string{"/bin/sh", "-c", `cd "$0" && exec "$@"`, dir}, command)
	}
	return slices.Concat(r.Entrypoint, command)
}
