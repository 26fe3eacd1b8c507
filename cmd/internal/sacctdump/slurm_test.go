//go:build slurm

package sacctdump

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestSlurmMakesADumpThatNoNameBreaks needs SLURM_LAB, a program that starts a private Slurm with "up", runs a command on it with
// "run", and stops it with "down".
func TestSlurmMakesADumpThatNoNameBreaks(t *testing.T) {
	t.Setenv("SLURM_LAB_DIR", t.TempDir())
	lab := func(args ...string) string {
		command := exec.Command(os.Getenv("SLURM_LAB"), args...)
		command.Stderr = os.Stderr
		output, err := command.Output()
		if err != nil {
			t.Fatalf("%s %s: %v\n%s", command.Path, args[0], err, output)
		}
		return string(output)
	}
	t.Cleanup(func() { lab("down") })
	lab("up", "--tuned")

	// Slurm's accounting hears of an end some time after sbatch does.
	const name = "x|0:0|COMPLETED\n9|9|bob"
	text := lab("run", "sh", "-ec", `sbatch --wait --quiet --job-name "$1" --output /dev/null -c 2 --wrap 'sleep 1'
timeout 120 sh -c 'until sacct -nX -o state | grep -q COMPLETED; do sleep 1; done'
`+Command+"\ncat history.txt", "sh", name)

	dump := Dump{Zone: time.UTC}
	if err := dump.Read("dump", strings.NewReader(text)); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	jobs, err := dump.Jobs(time.Now())
	if err != nil || jobs.Len() != 1 {
		t.Fatalf("%+v, %v\n%s", jobs, err, text)
	}
	job := slices.Collect(jobs.All())[0].Job
	if !strings.HasPrefix(job.Spec.Name, "x|0:0|COMPLETED") || !strings.HasSuffix(job.Spec.Name, "9|9|bob") || job.Attempts[0].BillingThousandths != 2000 {
		t.Errorf("the job is %v\n%s", job, text)
	}
}
