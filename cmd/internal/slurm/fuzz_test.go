package slurm

import (
	"context"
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

// try runs a command, checks that it explains any failure in its own words, and returns the job that it
// submitted, if any. A slash is skipped, so that no file outside the current directory can be named.
func (f *fake) try(ctx context.Context, t *testing.T, args []string, stdin string) *rpc.SubmitJobRequest {
	t.Helper()
	if strings.Contains(strings.Join(args, "")+stdin, "/") {
		t.Skip()
	}
	var stdout, stderr strings.Builder
	f.request.Store(nil)
	status := Main(ctx, args, []string{"QUORATE_SOCKET=" + f.socket}, strings.NewReader(stdin), &stdout, &stderr)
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
	} {
		f.Add(script)
	}
	cluster, dir := serve(f, &fake{}), f.TempDir()
	f.Fuzz(func(t *testing.T, script string) {
		t.Chdir(dir)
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
	cluster, dir := serve(f, &fake{jobs: queue(f), config: &rpc.Config{Name: "lab"}}), f.TempDir()
	f.Fuzz(func(t *testing.T, line string) {
		t.Chdir(dir)
		args := strings.Split(line, "|")
		if !slices.Contains(Commands(), args[0]) || args[0] == "srun" || args[0] == "salloc" || strings.Contains(line, "\x00") {
			t.Skip() // those two would start programs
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
