package container

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
)

// The descriptors that a holder inherits.
const (
	HolderDescriptor = 3 + iota // this binary
	ReportDescriptor
)

const (
	// gpuLibraries is where Apptainer mounts the node's libraries for GPUs.
	gpuLibraries = "/.singularity.d/libs"
	runscript    = "/.singularity.d/runscript"
	// enrootScript is the entry point of an image that enroot has made.
	enrootScript = "/etc/rc"

	// The keeper holds a report for as long as its container runs, and lays its variables over each task's.
	maxReport      = 256 << 10
	maxReportItems = 4096
)

// ErrLargeReport says that an image describes itself at too great a length.
var ErrLargeReport = fmt.Errorf("the image's variables and entry point are more than %d, or take more than %d KiB", maxReportItems, maxReport>>10)

// ReadReport waits for a holder's report.
func ReadReport(from io.Reader) (*Report, error) {
	report, limited := &Report{}, &io.LimitedReader{R: from, N: maxReport}
	err := json.NewDecoder(limited).Decode(report)
	if limited.N == 0 || len(report.Variables)+len(report.Templates)+len(report.Entrypoint) > maxReportItems {
		return nil, ErrLargeReport
	}
	return report, err
}

// hold runs in a container. It reports, and then keeps the container's namespaces open until it is killed.
func hold(format Format) error {
	// A task's kill(-1) or pkill must not end the container for the others.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals)
	if err := json.NewEncoder(os.NewFile(ReportDescriptor, "report")).Encode(inspect("", format, os.Environ())); err != nil {
		return err
	}
	for {
		<-signals
	}
}

// enrootWorkDir finds the line by which enroot's script enters the image's working directory.
var enrootWorkDir = regexp.MustCompile(`(?m)^cd +["']?(/[^"'\n]*?)["']? *(&&|\|\||$)`)

// inspect describes the image whose files are below a root, given the variables that Apptainer has set for it.
func inspect(root string, format Format, environment []string) *Report {
	read := func(path string) (string, bool) {
		content, err := os.ReadFile(root + path)
		return string(content), err == nil
	}
	report := &Report{PID: os.Getpid()}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		if name == "LD_LIBRARY_PATH" {
			value = strings.TrimSuffix(strings.TrimSuffix(value, gpuLibraries), ":")
		}
		switch {
		case name == "HOME":
			report.Home = value
		case isApptainers(name), name == "LD_LIBRARY_PATH" && value == "":
		default:
			report.Variables = append(report.Variables, []byte(name+"="+value))
		}
	}
	libraries, _ := os.ReadDir(root + gpuLibraries)
	report.GPULibraries = len(libraries) > 0

	_, hasRunscript := read(runscript)
	if format != Squashfs && hasRunscript {
		report.WorkDir, _ = read("/" + workDirFile)
		report.Entrypoint = []string{runscript}
		return report
	}
	if script, found := read(enrootScript); found {
		report.Entrypoint = []string{"/bin/sh", enrootScript}
		if match := enrootWorkDir.FindStringSubmatch(script); match != nil {
			report.WorkDir = match[1]
		}
	}
	listing, _ := read("/etc/environment")
	for line := range strings.Lines(listing) {
		name, value, found := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		if found && name != "" && !strings.ContainsAny(name, "# \t") {
			report.Templates = append(report.Templates, []byte(name+"="+unquote(value)))
		}
	}
	return report
}

// isApptainers reports whether a variable is Apptainer's own, and not the image's. Programs look for APPTAINER_CONTAINER.
func isApptainers(name string) bool {
	return slices.Contains([]string{"PWD", "OLDPWD", "SHLVL", "_", "PS1", "PROMPT_COMMAND", "USER_PATH"}, name) ||
		name != "APPTAINER_CONTAINER" && strings.HasPrefix(name, "APPTAINER_") || strings.HasPrefix(name, "SINGULARITY_")
}

func unquote(value string) string {
	if len(value) >= 2 && value[0] == value[len(value)-1] && strings.ContainsRune(`"'`, rune(value[0])) {
		return value[1 : len(value)-1]
	}
	return value
}
