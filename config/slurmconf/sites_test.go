//go:build sites

package slurmconf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/hostlist"
)

type counts struct{ nodes, cpus, gpus, partitions, fabrics int }

// The sums are read off each site's NodeName lines.
var published = map[string]counts{
	"circe":   {98, 98 * 96, 0, 8, 0},
	"sdcc":    {14 + 5 + 2 + 2 + 13 + 3, 36*48 + 56 + 88 + 256, 13 * 2, 6, 4},
	"shine":   {5, 3*64 + 48 + 20, 3*8 + 10 + 4, 2, 0},
	"slac":    {3 + 1 + 2 + 1 + 1 + 9 + 6 + 11 + 2, 6*32 + 30*48, 6*4 + 8 + 29*10, 6, 0},
	"taltech": {31, 31 * 2 * 20 * 2, 0, 2, 0},
	"uco":     {36 + 6 + 42 + 42 + 1, 126*32 + 16, 0, 3, 0},
}

// harmless has each setting that these sites may find under "Not carried over", with why it does not change who may run what.
// A setting that has several parts is given with the first word of the reason.
var harmless = map[string]string{
	"PrologFlags Serial":     "the same programs run for the same jobs",
	"HealthCheckNodeState":   "busy nodes are checked too",
	"LaunchParameters":       "it says where salloc's shell runs",
	"InteractiveStepOptions": "it says how salloc's shell runs",
	"OverSubscribe":          "the same jobs are admitted and run, but wait for CPUs of their own",
	"Shared":                 "the same jobs are admitted and run, but wait for CPUs of their own",
	"JobSubmitPlugins there": "the site has published no job_submit.lua, so it has no rule to lose",
}

func expectOnlyHarmlessLosses(t *testing.T, report Report) {
	for _, note := range report {
		key, _, _ := strings.Cut(note.Setting, "=")
		part := strings.TrimSuffix(strings.Fields(note.Reason)[0], ":")
		if note.Outcome != Dropped {
			continue
		}
		if harmless[key] == "" && harmless[key+" "+part] == "" {
			t.Errorf("%s is not carried over, and may change who may run what: %s", note.Setting, note.Reason)
		}
		t.Logf("not carried over: %s: %s", note.Setting, note.Reason)
	}
}

func TestPublishedSites(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("SITES"), "*", "slurm.conf"))
	if len(paths) < len(published) {
		t.Fatalf("SITES=%s holds %d sites, not %d", os.Getenv("SITES"), len(paths), len(published))
	}
	for _, path := range paths {
		name := filepath.Base(filepath.Dir(path))
		t.Run(name, func(t *testing.T) {
			result, err := Import(path, 0)
			if err != nil {
				t.Fatal(err)
			}
			expectOnlyHarmlessLosses(t, result.Report)
			meaning, err := config.Parse(result.Document)
			if err != nil {
				t.Fatal(err)
			}
			got := counts{partitions: len(meaning.Partitions), fabrics: len(config.Fabrics(meaning))}
			for _, entry := range meaning.Nodes {
				names, _ := hostlist.Expand(entry.Names)
				got.nodes += len(names)
				got.cpus += len(names) * int(entry.Cpus)
				for _, gpus := range entry.Gpus {
					got.gpus += len(names) * int(gpus.Count)
				}
			}
			if want, known := published[name]; known && got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
			if result.Nodes != got.nodes || int(result.CPUs) != got.cpus {
				t.Errorf("the summary says %d nodes and %d CPUs, and the document %+v", result.Nodes, result.CPUs, got)
			}
		})
	}
}
