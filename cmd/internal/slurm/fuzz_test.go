package slurm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
)

// A sandbox runs commands against a fake cluster, and confines the files that they open and write to one directory.
// TestCommandsReachFilesOnlyThroughTheConsole checks that the commands have no way around it.
type sandbox struct {
	*fake
	root *os.Root
}

func newSandbox(t testing.TB, cluster *fake) sandbox {
	t.Helper()
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	if err := errors.Join(root.Mkdir("d", 0o700), root.WriteFile("d/hosts", []byte("n[1-2]\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	return sandbox{serve(t, cluster), root}
}

// try runs a command, checks that it explains any failure in its own words, and returns the job that it
// submitted, if any.
func (f sandbox) try(ctx context.Context, t *testing.T, args []string, stdin string) *rpc.SubmitJobRequest {
	t.Helper()
	var stdout, stderr strings.Builder
	f.request.Store(nil)
	status := runWithFiles(ctx, f.root, args, []string{"QUORATE_SOCKET=" + f.socket}, strings.NewReader(stdin), &stdout, &stderr)
	said := strings.ReplaceAll(stderr.String(), "\n", "")
	if status != 0 && said+stdout.String() == "" || console.Printable(said) != said || strings.Contains(said, "error while marshaling") {
		t.Fatalf("%q ended with status %d and %q", args, status, said)
	}
	if request := f.request.Load(); request != nil {
		submission, _ := (*request).(*rpc.SubmitJobRequest)
		return submission
	}
	return nil
}

func TestSandboxConfinesFiles(t *testing.T) {
	cluster := newSandbox(t, &fake{config: &rpc.Config{Name: "lab"}})
	outside := t.TempDir()
	hosts, dump := filepath.Join(outside, "hosts"), filepath.Join(outside, "dump")
	if err := os.WriteFile(hosts, []byte("n1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, readable := range map[string]bool{"d/hosts": true, hosts: false, "../" + filepath.Base(outside) + "/hosts": false} {
		if job := cluster.try(t.Context(), t, []string{"sbatch", "-F", path}, "#!sh\n"); (job != nil) != readable {
			t.Errorf("sbatch -F %s submitted %v", path, job)
		}
	}
	for _, path := range []string{"d/dump", dump} {
		cluster.try(t.Context(), t, []string{"sacctmgr", "dump", "lab", "file=" + path}, "")
	}
	if _, err := cluster.root.Stat("d/dump"); err != nil {
		t.Errorf("inside the sandbox: %v", err)
	}
	if _, err := os.Stat(dump); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("outside the sandbox: %v", err)
	}
}

// differences leaves out what depends on the clock or on how the options were given.
func differences(a, b *rpc.SubmitJobRequest) string {
	return cmp.Diff(a, b, protocmp.Transform(), protocmp.IgnoreFields(a, "request_id"),
		protocmp.IgnoreFields(new(rpc.JobSpec), "submit_line"), protocmp.IgnoreMessages(new(timestamppb.Timestamp)))
}

// A script is refused with a reason or arrives unchanged, and gives the same job when saved on Windows.
func FuzzScript(f *testing.F) {
	for _, script := range []string{
		"#!sh\n#SBATCH -J 'a b' --mem=1.5G # why\n\n#SBATCH\t-t 1-2 -a 1-9:2%3 -o caf\xe9\\#.out\ntrue\n#SBATCH -n2",
		"#!sh\n#SBATCH --gres=gpu:a100:2 -C \"a&b\" -d afterok:1 --signal=B:USR1@5 --export=ALL,A=\"'x,y'\" -L a:2 -w n[1-2]\n",
		"#!sh\n#PBS -N é -l nodes=2:ppn=4:ib,walltime=90,mem=2gb -m abe -a 203001020304 -W depend=afterok:1 -p -5\n#SBATCH --mem-per-cpu=1\n",
		"#!sh\n#BSUB -J a[1-4]%2 -W 1:30 -n 4 -o %I.out\n", "#!sh\r\n#SBATCH -H\r\n",
		"#!/bin/sh\n#SBATCH -o /logs/%j -D ../a -b 01/02/30 -w d/hosts\n#PBS -e host:/logs/ -l nodes=d/hosts\n",
	} {
		f.Add(script)
	}
	cluster := newSandbox(f, &fake{})
	f.Fuzz(func(t *testing.T, script string) {
		plain := cluster.try(t.Context(), t, []string{"sbatch"}, script)
		if strings.ContainsAny(script, "\r\uFEFF") {
			return
		}
		if plain != nil && string(plain.Script) != script {
			t.Errorf("the script arrived as %q", plain.Script)
		}
		windows := cluster.try(t.Context(), t, []string{"sbatch"}, "\uFEFF"+strings.ReplaceAll(script, "\n", "\r\n"))
		if diff := differences(plain, windows); diff != "" {
			t.Errorf("-plain +Windows:\n%s", diff)
		}
	})
}

// A command line, with a bar between its words, is followed or refused with a reason. Those of sbatch
// mean the same in a directive.
func FuzzOptions(f *testing.F) {
	for _, line := range []string{
		"sbatch|-HN2-4|--job=a \"b\"|--nice|--mem|1G|--switches=2@1:30|--mail-type=ALL|-G|a100:2|--ntasks-per-gpu=2|--propagate=NOFILE",
		"squeue|-ho|%.5i %j|-t|PD,R|-j|9_[1-2]|-u|ann|-p|batch|-S-i|-n|a|-w|n[1-2]", "sinfo|-N|-t|idle&drain|-p|batch|-O|nodelist:9",
		"sacct|-a|-S|now-1day|-o|jobid%9,state|-s|CD|-j|1.batch|--name=a|-A|hep", "scancel|-s|USR1|-n|a|-A|hep|7_[1-2]|8.0",
		"scontrol|update|jobid=7|timelimit=+5|comment=a|nice=1", "scontrol|update|nodename=n[1-2]|state=drain|reason=a",
		"scontrol|create|reservation|name=r|starttime=now|duration=60|users=ann|nodes=n1", "scontrol|show|hostlist|n1,n2",
		"sacctmgr|-i|add|user|ann|account=hep|maxjobs=2|grptres=cpu=4", "sshare|-A|hep|-u|ann", "sprio|-j|9|-o|%i %Y|-u|ann",
		"sreport|user|top|start=0101|users=ann|-t|sec", "sstat|-j|2.0|-o|jobid", "seff|2",
		"scontrol|show|reservation|r", "scontrol|show|partition|p", "scontrol|show|node|n1", "scontrol|reboot|reason=a|n1",
		"scontrol|cancel_reboot|n1", "scontrol|hold|a", "scontrol|delete|reservation|r", "scontrol|update|partition=p|state=down",
		"sbatch|-o|/logs/%j|-D|../a|-b|01/02/30|--gres=gres/gpu:1|-F|d/hosts|-x|./d/hosts", "sbatch|d/hosts|a/b", "sacct|-S|01/02-03:04",
		"scontrol|update|jobid=2|workdir=/a|reqnodelist=d/hosts", "scontrol|show|hostlist|/d/hosts", "scontrol|write|batch_script|2|d/script",
		"sacctmgr|dump|lab|file=d/dump", "sacctmgr|-i|load|d/dump", "sacctmgr|-i|modify|account|hep|set|grptres=gres/gpu=2",
	} {
		f.Add(line)
		words := strings.Split(line, "|")
		for i := 1; i < len(words); i++ {
			f.Add(strings.Join(slices.Concat(words[:i], []string{words[i] + "\xe9"}, words[i+1:]), "|"))
		}
	}
	for _, name := range Commands() {
		for _, option := range Describe(name).Options {
			if option.Value != "" && option.Support == getopt.Honoured {
				f.Add(name + "|--" + option.Long[0] + "=\xe9")
			}
		}
	}
	cluster := newSandbox(f, &fake{jobs: queue(f), config: &rpc.Config{Name: "lab"}})
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, "|")
		if !slices.Contains(Commands(), args[0]) || args[0] == "srun" || args[0] == "salloc" || args[0] == "scrontab" || strings.Contains(line, "\x00") {
			t.Skip() // those would start programs
		}
		if args[0] != "sbatch" {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second) // for --iterate
			defer cancel()
			cluster.try(ctx, t, args, "")
			return
		}
		directive := "#!sh\n#SBATCH"
		for _, word := range args[1:] {
			directive += ` "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(word) + `"`
		}
		direct := cluster.try(t.Context(), t, args, "#!sh\n")
		if direct == nil || string(direct.Script) != "#!sh\n" || strings.Contains(line, "\n") {
			return
		}
		direct.Script = []byte(directive)
		if diff := differences(direct, cluster.try(t.Context(), t, args[:1], directive)); diff != "" {
			t.Errorf("-on the line +in the script:\n%s", diff)
		}
	})
}
