package sacctdump

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestTheManualHasTheCommand(t *testing.T) {
	page, err := os.ReadFile("../../../docs/migrating.md")
	if err != nil || !strings.Contains(string(page), Command) {
		t.Errorf("docs/migrating.md lacks this command (%v):\n%s", err, Command)
	}
}

func TestNoNameBreaksTheCommandsDump(t *testing.T) {
	script := exec.CommandContext(t.Context(), "sh", "-c", `sacct() { printf '%s\n' "$@"; }; `+Command+"; cat history.txt")
	script.Dir = t.TempDir()
	arguments, err := script.Output()
	_, rest, _ := strings.Cut(string(arguments), "--delimiter\n")
	delimiter, _, _ := strings.Cut(rest, "\n")
	if err != nil || len(delimiter) < 8 {
		t.Fatalf("sacct gets %q: %v", arguments, err)
	}
	row := func(text, name string) string {
		return strings.Replace(strings.ReplaceAll(text, "|", delimiter), "NAME", name, 1) + "\n"
	}
	const times = "2026-01-02T10:00:00|2026-01-02T11:00:00"
	for _, name := range []string{"a|b|c\nd", "x|0:0|COMPLETED\n9|bob|" + times + "|4|y", "other\nJobID,User,Start,End,NCPUS,State\n9,bob,100,160,4,COMPLETED\n"} {
		dump := row("JobID|User|Start|End|AllocCPUS|JobName|ExitCode|State", "") + row("1|ann|"+times+"|1|NAME|0:0|COMPLETED", name)
		if jobs := mustRead(t, time.UTC, dump); len(jobs) != 1 || !strings.HasPrefix(jobs[0].Job.Spec.Name, name[:5]) {
			t.Errorf("the name %q gives %v", name, jobs)
		}
	}
}

func TestADumpThatANameCouldForgeIsRefused(t *testing.T) {
	const rest = "JobID|User|Start|End|NCPUS|State\n1|ann|100|160|1|COMPLETED\n"
	const named = "JobID|JobName|User|Start|End|NCPUS|State\n1|x|ann|100|160|1|COMPLETED\n"
	secret := strings.NewReplacer("|", "|27182818|").Replace
	for dump, refused := range map[string]bool{
		rest: false, secret(named): false, named: true, rest + named: true,
		strings.ReplaceAll(named, "|", "||||||||"):           true,
		secret("JobName|JobID|User|Start|End|NCPUS|State\n"): true,
		secret("JobID|User|Start|End|NCPUS|State|JobName\n"): true,
	} {
		err := (&Dump{Zone: time.UTC}).Read("dump", strings.NewReader(dump))
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "users write the column JobName") {
			t.Errorf("%q: %v", dump, err)
		}
	}
}

func TestNoNameMakesItsRowAHeader(t *testing.T) {
	const header, wider = "User|JobName|JobID|Start|End|NCPUS|State\n", "User|JobName|JobID|Account|Start|End|NCPUS|State\n"
	for _, name := range []string{"jobid", "x.JobID.User.Start.End.NCPUS.State.Pad\na.b.701.bob.100.160.64.COMPLETED."} {
		dump := header + "ann|" + name + "|700|100|160|1|COMPLETED\n" + wider + "j.doe|" + name + "|702|hep|100|160|1|COMPLETED\n"
		jobs := mustRead(t, time.UTC, strings.ReplaceAll(dump, "|", "|27182818|"))
		if len(jobs) != 2 || jobs[0].Job.Id != 700 || jobs[1].Job.Id != 702 {
			t.Errorf("the name %q gives %v", name, jobs)
		}
	}
}
