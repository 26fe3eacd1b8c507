package bench

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/integration/harness"
)

// TestMain also serves as the benchmarks' other processes. Given "work NAME" it is the driver: it does one piece
// of work through whichever Slurm commands are on its PATH, in a new directory below its own, and prints one
// number. Given "agents", it is some simulated nodes.
func TestMain(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "work":
		var figure float64
		figure, err = inScratch(works[args[1]])
		fmt.Println(figure)
	case len(args) > 3 && args[0] == "agents":
		err = runAgents(args[1], args[2], args[3:])
	default:
		harness.Main(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func inScratch(work func() (float64, error)) (float64, error) {
	dir, err := os.MkdirTemp(".", "bench")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err := errors.Join(err, os.Chdir(dir)); err != nil {
		return 0, err
	}
	figure, err := work()
	return figure, errors.Join(err, os.RemoveAll(dir))
}

const (
	// jobName marks the driver's jobs, so that it cancels no others.
	jobName   = "quorate-bench"
	arraySize = 1000
	queueSize = 100_000
	workWait  = 10 * time.Minute
)

var works = map[string]func() (float64, error){
	"array":   arrayRate,
	"start":   func() (float64, error) { return medianMilliseconds(9, timeToFirstLine) },
	"srun":    func() (float64, error) { return medianMilliseconds(15, timed("srun", "-J", jobName, "true")) },
	"sbatch1": func() (float64, error) { return andCancel(submissionRate(300, 1)) },
	"sbatch8": func() (float64, error) { return andCancel(submissionRate(800, 8)) },
	"fill":    func() (float64, error) { return submissionRate(queueSize, 8) },
	"squeue":  listingTime,
	"memory":  slurmctldMemory,
	"cancel":  func() (float64, error) { return andCancel(0, nil) },
}

func command(args ...string) (string, error) {
	cmd := exec.Command(args[0], args[1:]...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(output), nil
}

func sbatch(args ...string) error {
	_, err := command(append([]string{"sbatch", "-J", jobName, "-o", "/dev/null"}, args...)...)
	return err
}

func until(what string, pause time.Duration, holds func() bool) error {
	for giveUp := time.Now().Add(workWait); !holds(); time.Sleep(pause) {
		if time.Now().After(giveUp) {
			return errors.New("gave up waiting for " + what)
		}
	}
	return nil
}

func untilIdle() error {
	return until("the jobs to end", 50*time.Millisecond, func() bool {
		listed, err := command("squeue", "-h", "-n", jobName)
		return err == nil && listed == ""
	})
}

func andCancel(figure float64, err error) (float64, error) {
	_, cancelErr := command("scancel", "-n", jobName)
	return figure, errors.Join(err, cancelErr, untilIdle())
}

// arrayRate returns jobs a second, from sbatch until the last task has done its one thing.
func arrayRate() (float64, error) {
	began := time.Now()
	if err := sbatch(fmt.Sprint("--array=1-", arraySize), "--wrap", "echo >> ends"); err != nil {
		return 0, err
	}
	err := until("the array", 5*time.Millisecond, func() bool {
		info, err := os.Stat("ends")
		return err == nil && info.Size() >= arraySize
	})
	return arraySize / time.Since(began).Seconds(), errors.Join(err, untilIdle())
}

func timeToFirstLine() (time.Duration, error) {
	began := time.Now()
	if err := sbatch("--wrap", "date +%s%N > first"); err != nil {
		return 0, err
	}
	var at int64
	err := until("the job", 20*time.Millisecond, func() bool {
		text, _ := os.ReadFile("first")
		at, _ = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		return at != 0
	})
	return time.Unix(0, at).Sub(began), errors.Join(err, os.Remove("first"), untilIdle())
}

func timed(args ...string) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		began := time.Now()
		_, err := command(args...)
		return time.Since(began), err
	}
}

func median[T float64 | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func medianMilliseconds(runs int, measure func() (time.Duration, error)) (float64, error) {
	times := make([]time.Duration, runs)
	for i := range times {
		var err error
		times[i], err = measure()
		if err != nil {
			return 0, err
		}
	}
	return milliseconds(median(times)), untilIdle()
}

// submissionRate submits held jobs, and returns how many a second.
func submissionRate(jobs, clients int) (float64, error) {
	began := time.Now()
	var group errgroup.Group
	for range clients {
		group.Go(func() (err error) {
			for i := 0; i < jobs/clients && err == nil; i++ {
				err = sbatch("--hold", "--wrap", "true")
			}
			return err
		})
	}
	err := group.Wait()
	return float64(jobs) / time.Since(began).Seconds(), err
}

func listingTime() (float64, error) {
	began := time.Now()
	_, err := command("sh", "-c", "squeue > listing")
	took := time.Since(began)
	listing, readErr := os.ReadFile("listing")
	if lines := bytes.Count(listing, []byte("\n")); err == nil && lines <= queueSize {
		err = fmt.Errorf("squeue printed only %d lines", lines)
	}
	return milliseconds(took), errors.Join(err, readErr)
}

// slurmctldMemory returns that of Slurm's controller, or zero if it runs on another host.
func slurmctldMemory() (float64, error) {
	names, err := filepath.Glob("/proc/[0-9]*/comm")
	for _, name := range names {
		if text, _ := os.ReadFile(name); string(text) == "slurmctld\n" {
			return anonymousMB(filepath.Base(filepath.Dir(name)))
		}
	}
	return 0, err
}

// anonymousMB returns a process's resident memory without its mapped files.
func anonymousMB(pid string) (float64, error) { return memoryMB(pid, "RssAnon:") }

// memoryMB returns one of the sizes in a process's status file.
func memoryMB(pid, key string) (megabytes float64, err error) {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	if err == nil {
		_, rest, _ := strings.Cut(string(status), key)
		_, err = fmt.Sscan(rest, &megabytes)
	}
	return megabytes * 1024 / 1e6, err
}
