package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestBytesThatAreNotUTF8ReachTheJob(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	const odd = "caf\xe9 \xff\xc3"
	from, to := filepath.Join(c.Work, "from "+odd), filepath.Join(c.Work, "to "+odd)
	for _, dir := range []string{from, to} {
		if err := os.Mkdir(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	program, input := filepath.Join(from, "program "+odd), c.WriteFile("input "+odd, odd)
	script := "#!/bin/sh\nprintf '%s|' '" + odd + "' \"$@\" \"$INHERITED\" \"$EXPORTED\" \"$SLURM_SUBMIT_DIR\" \"$(pwd -P)\" \"$(cat)\"\nprintf %s \"$1\" >&2\n"
	if err := os.WriteFile(program, []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	want := strings.Join([]string{odd, odd, "", odd, odd, from, to, odd, ""}, "|")

	for name, launcher := range map[string][]string{"sbatch": {"sbatch", "--wait"}, "srun": {"srun"}, "step": {"salloc", "srun"}} {
		stdout, stderr := filepath.Join(to, name+" out "+odd), filepath.Join(to, name+" err "+odd)
		cmd := c.Command(launcher[0], append(launcher[1:],
			"--chdir", to, "--export=ALL,EXPORTED="+odd, "-i", input, "-o", stdout, "-e", stderr, program, odd, "")...)
		cmd.Dir, cmd.Env = from, append(cmd.Env, "PWD="+from, "INHERITED="+odd)
		harness.Execute(t, cmd).Succeeded(t)
		for path, want := range map[string]string{stdout: want, stderr: odd} {
			if got, err := os.ReadFile(path); err != nil || string(got) != want {
				t.Errorf("%s: %v\ngot  %q\nwant %q", name, err, got, want)
			}
		}
	}

	held := fmt.Sprint(c.Submit("--hold", "--wrap", "pwd -P"))
	c.Try("scontrol", "update", "JobId="+held, "Comment="+odd).Refused(t, "Comment", "not UTF-8")
	c.Run("scontrol", "update", "JobId="+held, "WorkDir="+to, "StdOut="+filepath.Join(c.Work, odd))
	c.Run("scontrol", "release", held)
	if got := c.AwaitFile(odd); got != to {
		t.Errorf("the updated job ran in %q", got)
	}

	for _, command := range [][]string{{"scontrol", "show", "job"}, {"sacct", "-P", "-o", "ALL"}} {
		if got := c.Run(command[0], command[1:]...); strings.ToValidUTF8(got, "") != got || !strings.Contains(got, "program caf") {
			t.Errorf("%s prints %q", command, got)
		}
	}
}
