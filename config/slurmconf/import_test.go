package slurmconf

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/rpc"
)

var update = flag.Bool("update", false, "rewrite what testdata expects")

// site writes files, given as names and texts in turn, and returns the path of slurm.conf.
func site(t testing.TB, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "slurm.conf")
}

// printed returns the document and the report, or the error, without the directory's name.
func printed(path string) string {
	var out bytes.Buffer
	if result, err := Import(path, 0); err != nil {
		fmt.Fprintln(&out, "error:", err)
	} else {
		out.Write(result.Document)
		result.Report.Print(&out)
		fmt.Fprintf(&out, "nodes %d, CPUs %d\n", result.Nodes, result.CPUs)
	}
	return strings.ReplaceAll(out.String(), filepath.Dir(path)+"/", "")
}

// Each archive holds a site's files and, last, what importing them gives.
func TestSites(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	if len(paths) == 0 {
		t.Fatal("testdata is empty")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want := &archive.Files[len(archive.Files)-1]
			saved := func(as func(string) string) string {
				var files []string
				for _, file := range archive.Files {
					files = append(files, file.Name, as(string(file.Data)))
				}
				return printed(site(t, files...))
			}
			got := saved(strings.Clone)
			if *update {
				want.Data = []byte(got)
				if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(string(want.Data), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			windows := saved(func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", " \r\n") })
			if diff := cmp.Diff(got, windows); diff != "" {
				t.Errorf("with a byte order mark and CRLF:\n%s", diff)
			}
			typed := saved(func(text string) string { return strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\t\n") })
			if diff := cmp.Diff(got, typed); diff != "" {
				t.Errorf("with tabs and no last newline:\n%s", diff)
			}
		})
	}
}

func TestBadInputNamesItsPlace(t *testing.T) {
	const tree = "TopologyPlugin=topology/tree\nNodeName=n[1-2]\n"
	const block = "TopologyPlugin=topology/block\nNodeName=n[1-2]\n"
	for want, files := range map[string][]string{
		"topology.conf:2: this cannot be imported: block_sizes: 6 is not":        {block, "topology.conf", "BlockName=a Nodes=n1\nBlockSizes=2,6"},
		"topology.conf:1: Nodes=n1: a line of topology.conf needs a BlockName":   {block, "topology.conf", "Nodes=n1"},
		"topology.yaml: the whole file: yaml: unmarshal errors":                  {block, "topology.yaml", "topology: a"},
		"topology.yaml:1: topology=a: one of its switches or blocks has no name": {block, "topology.yaml", "- {topology: a, block: {blocks: [{nodes: n1}]}}"},
		"topology.yaml:1: nodes=: it must be one value":                          {block, "topology.yaml", "- {topology: a, block: {blocks: [{block: b, nodes: [n1]}]}}"},
		"slurm.conf:3: Topology=b: topology.yaml has no such topology":           {block + "PartitionName=p Topology=b", "topology.yaml", "- {topology: a, flat: true}"},
		"b.conf:2: Include: the includes form a loop: a.conf > b.conf > a.conf":  {"Include a.conf", "a.conf", "include b.conf", "b.conf", "\nINCLUDE a.conf"},
		"slurm.conf:1: Include: stat gone.conf":                                  {"Include gone.conf"},
		"more than 16 MiB or 1000 files":                                         {strings.Repeat("Include a.conf\n", 40), "a.conf", strings.Repeat("Include b.conf\n", 40), "b.conf", ""},
		"larger than 4 MiB":                                                      {strings.Repeat("#", 5<<20)},
		"the value of AuthInfo lacks its closing quote":                          {`AuthInfo="a","b`},
		`PrivateData=job,secrets: "secrets" is not one of`:                       {"PrivateData=job,secrets"},
		`slurm.conf:3: SuspendExcParts=p: there is no partition "p"`:             {"SuspendProgram=/a\nResumeProgram=/b\nSuspendExcParts=p"},
		"holds no settings":                                                           {"# nothing"},
		`slurm.conf:2: expected KEY=VALUE, not "b"`:                                   {"\nNodeName=n1 Features=a, b"},
		"slurm.conf:1: the value of Reason lacks its closing quote":                   {`NodeName=n1 Reason="a b`},
		`slurm.conf:1: KillWait=soon: "soon" is not a whole number`:                   {"KillWait=soon"},
		"slurm.conf:2: NodeName=n2: node n2 is already defined, at slurm.conf:1":      {"NodeName=n[1-2]\nNodeName=n2"},
		`slurm.conf:2: Nodes=n[1-3]: no NodeName or NodeSet line defines "n3"`:        {"NodeName=n[1-2]\nPartitionName=p Nodes=n[1-3]"},
		"slurm.conf:1: MaxTime=1h":                                                    {"PartitionName=p MaxTime=1h"},
		"slurm.conf:1: NodeName=n[1-999999999]":                                       {"NodeName=n[1-999999999]"},
		"the lists hold more than 2000000 names together":                             {"NodeName=n[1-99999]\nNodeSet=s Nodes=" + strings.Repeat("ALL,", 30)},
		"slurm.conf:2: this cannot be imported: name: there is already a partition p": {"PartitionName=p\nPartitionName=p"},
		"slurm.conf:1: this cannot be imported: features":                             {`NodeName=n1 Features="a}b"`},
		"slurm.conf:1: TopologyPlugin=topology/tree: there is no topology.conf":       {tree},
		`topology.conf:1: SwitchName=a: there is no switch "b"`:                       {tree, "topology.conf", "SwitchName=a Switches=b"},
		"the switches form a cycle":                                                   {tree, "topology.conf", "SwitchName=l Nodes=n1\nSwitchName=a Switches=b,l\nSwitchName=b Switches=a"},
		"slurm.conf:2: this cannot be imported: this line is not UTF-8":               {"# caf\xe9\nProlog=/caf\xe9"},
		"CoreSpecCount=4: it leaves none of the node's 8 CPUs":                        {"NodeName=n1 CPUs=8 ThreadsPerCore=2 CoreSpecCount=4"},
		"CpuSpecList=0: the line has CoreSpecCount too":                               {"NodeName=n1 CPUs=8 CoreSpecCount=1 CpuSpecList=0"},
		`Gres=disk:ssd:lots: "lots" is not a count`:                                   {"NodeName=n1 Gres=disk:ssd:lots"},
		`gres.conf:1: Cores=3-1: "3-1" is not a list`:                                 {"NodeName=n1 CoresPerSocket=4 Gres=gpu:1", "gres.conf", "Name=gpu File=/dev/x Cores=3-1"},
		"gres.conf:1: Count=3: File names 2 devices":                                  {"NodeName=n1", "gres.conf", "Name=gpu Count=3 File=/dev/x[0-1]"},
	} {
		got := printed(site(t, append([]string{"slurm.conf"}, files...)...))
		if !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("got %.300s, want an error with %s", got, want)
		}
	}
}

func TestTabsBlankLinesAndAccentsChangeNothing(t *testing.T) {
	const clean = "Prolog=/srv/données\nNodeName=n[1-2] CPUs=4\nPartitionName=p Nodes=n1\n"
	want, _, _ := strings.Cut(printed(site(t, "slurm.conf", clean)), "Meaning changes:") // which name lines
	got := printed(site(t, "slurm.conf", strings.NewReplacer(" ", "\t", "\n", " # Zoë\n \n\n\t").Replace(clean)))
	if !strings.HasPrefix(got, want) || !strings.Contains(got, "/srv/données") {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestHowTasksArePinned(t *testing.T) {
	for settings, want := range map[string]rpc.DefaultBinding{
		"":                     rpc.DefaultBinding_DEFAULT_BINDING_UNSPECIFIED,
		"TaskPlugin=affinity":  rpc.DefaultBinding_DEFAULT_BINDING_UNSPECIFIED,
		"TaskPlugin=task/none": rpc.DefaultBinding_DEFAULT_BINDING_NONE,
		"TaskPlugin=task/cgroup\nTaskPluginParam=Cores":        rpc.DefaultBinding_DEFAULT_BINDING_NONE,
		"TaskPlugin=task/affinity\nTaskPluginParam=Sched,None": rpc.DefaultBinding_DEFAULT_BINDING_NONE,
		"TaskPluginParam=Threads":                              rpc.DefaultBinding_DEFAULT_BINDING_THREADS,
	} {
		result, err := Import(site(t, "slurm.conf", "SelectTypeParameters=CR_CPU_Memory\n"+settings), 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := result.Meaning.Cpus; got.Bind != want || !got.ShareCores {
			t.Errorf("%q gives %v", settings, got)
		}
	}
}

func TestFirstJobIDReplacesTheSites(t *testing.T) {
	result, err := Import(site(t, "slurm.conf", "FirstJobId=100"), 70_000)
	if err != nil || result.Meaning.FirstJobId != 70_000 {
		t.Fatalf("%v, %v", result, err)
	}
}

func TestAPasswordInAURLIsNotPrinted(t *testing.T) {
	text := "ClusterName=a\nJobCompLoc=https://elastic:secret@es:9200/slurm\nNodeName=n1\nPartitionName=p Nodes=n1\n"
	imported, err := Import(site(t, "slurm.conf", text), 0)
	if err != nil {
		t.Fatal(err)
	}
	var report strings.Builder
	imported.Report.Print(&report)
	if !strings.Contains(report.String(), "JobCompLoc=https://...@es:9200/slurm") {
		t.Errorf("the report is:\n%s", &report)
	}
}

func TestRestrictionsWithoutAKeyBecomeRules(t *testing.T) {
	result, err := Import(site(t, "slurm.conf", "NodeName=n1\nPartitionName=a Nodes=n1 ReqResv=YES\nPartitionName=b Nodes=n1"), 0)
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.Compile(result.Meaning.SubmitRules)
	if err != nil {
		t.Fatal(err)
	}
	for job, refused := range map[[2]string]bool{{"a", ""}: true, {"a", "class"}: false, {"b", ""}: false} {
		failure := set.Rejection(rules.Job{Partition: job[0], Reservation: job[1]})
		if (failure != nil) != refused {
			t.Errorf("partition and reservation %v: %v", job, failure)
		}
	}
}

// Whatever the files hold, an import ends with a valid document or an error, and prints only text.
func FuzzImport(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		texts := map[string]string{}
		for _, file := range archive.Files {
			texts[file.Name] = string(file.Data)
		}
		f.Add(texts["slurm.conf"], texts["topology.conf"], texts["gres.conf"])
	}
	f.Fuzz(func(t *testing.T, main, topology, gres string) {
		if strings.Contains(strings.ToLower(main+topology+gres), "include") {
			t.Skip("it could name any file of this host")
		}
		result, err := Import(site(t, "slurm.conf", main, "topology.conf", topology, "gres.conf", gres), 0)
		if err != nil {
			if strings.Contains(err.Error(), "not valid YAML") || strings.Contains(err.Error(), "unknown key") {
				t.Fatalf("a value broke out of its place in the document: %v", err)
			}
			return
		}
		var report strings.Builder
		result.Report.Print(&report)
		if text := strings.ReplaceAll(report.String(), "\n", ""); printable(text) != text {
			t.Fatalf("the report holds control characters: %q", text)
		}
	})
}
