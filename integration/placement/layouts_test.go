package placement

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

const layoutsFile = "testdata/layouts.txt"

// request is one entry of the table of layouts, whose head gives its form.
type request struct {
	command                 string
	slurm, quorate, because string
}

func readRequests(t *testing.T) (requests []request) {
	text, err := os.ReadFile(layoutsFile)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch last := len(requests) - 1; key {
		case "", "#":
		case "slurm":
			requests[last].slurm = strings.TrimSpace(value)
		case "quorate":
			requests[last].quorate = strings.TrimSpace(value)
		case "because":
			requests[last].because = strings.TrimSpace(value)
		default:
			requests = append(requests, request{command: strings.TrimSpace(line)})
		}
	}
	return requests
}

// script runs each request on an empty cluster. Every task prints the request's number, its rank, its node and its GPUs.
func script(requests []request) string {
	var b strings.Builder
	b.WriteString("set -f\n")
	for i, r := range requests {
		fmt.Fprintf(&b, "until [ -z \"$(squeue -h)\" ]; do sleep 0.01; done\n"+
			"%s sh -c 'echo %d $SLURM_PROCID $SLURMD_NODENAME ${CUDA_VISIBLE_DEVICES--}/${SLURM_STEP_GPUS--}/${SLURM_GPUS_ON_NODE--}' </dev/null 2>/dev/null || true\n", r.command, i)
	}
	return b.String()
}

// layoutsIn returns the layout of each request, from what the script printed.
func layoutsIn(output string, requests int) []string {
	type task struct {
		rank       int
		node, gpus string
	}
	tasks := make([][]task, requests)
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); len(words) == 4 {
			request, _ := strconv.Atoi(words[0])
			rank, _ := strconv.Atoi(words[1])
			tasks[request] = append(tasks[request], task{rank, words[2], words[3]})
		}
	}
	layouts := make([]string, requests)
	for i, all := range tasks {
		var nodes, words []string
		for _, t := range all {
			nodes = append(nodes, t.node)
		}
		nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
		for _, t := range slices.SortedFunc(slices.Values(all), func(a, b task) int { return a.rank - b.rank }) {
			words = append(words, strings.TrimSuffix(fmt.Sprintf("%c:%s", 'a'+slices.Index(nodes, t.node), t.gpus), ":-/-/-"))
		}
		layouts[i] = cmp.Or(strings.Join(words, " "), "refused")
	}
	return layouts
}

func TestLayoutsAreSlurmsOrDifferForAReason(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 4, CPUs: 8, MemoryMB: 16000, GPUs: 2})
	requests := readRequests(t)
	const atOnce = 10 // A command of the harness has a time limit.
	for some := range slices.Chunk(requests, atOnce) {
		for i, got := range layoutsIn(c.Shell(script(some)).Succeeded(t), len(some)) {
			r := some[i]
			if want := cmp.Or(r.quorate, r.slurm); got != want {
				t.Errorf("%s\n  quorate %s\n     want %s", r.command, got, want)
			}
			if (r.quorate != "") != (r.because != "") || r.quorate == r.slurm {
				t.Errorf("%s: a difference needs a reason, and a reason a difference", r.command)
			}
		}
	}
}
