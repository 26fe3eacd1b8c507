package launch

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/agent/proc"
)

const (
	// The first query comes soon after a process has started, and the pause then grows with its age.
	shortestGPUPause = 2 * time.Second
	longestGPUPause  = 30 * time.Second
	// gpuRestFactor keeps nvidia-smi from running for more than a tenth of the time.
	gpuRestFactor = 10

	gpuQueryTimeout = 30 * time.Second
)

// gpuSampler asks nvidia-smi what the processes of jobs with GPUs use. One query serves all of them, and nothing waits for it.
type gpuSampler struct {
	reaper *proc.Reaper
	log    *slog.Logger

	mu      sync.Mutex
	trees   proc.Trees
	newest  time.Time // when the last of them started
	running bool
}

// watch samples a tree for as long as it lives.
func (g *gpuSampler) watch(tree *proc.Tree) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.trees, g.newest = append(g.trees, tree), time.Now()
	if !g.running {
		g.running = true
		go g.run()
	}
}

// live returns the trees to sample, and the pause that they call for. If there are none, run must end.
func (g *gpuSampler) live() (proc.Trees, time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.trees = g.trees.Live()
	g.running = len(g.trees) > 0
	return slices.Clone(g.trees), min(time.Since(g.newest)/2, longestGPUPause)
}

func (g *gpuSampler) run() {
	var last time.Time
	var rest time.Duration
	var warned bool
	for {
		time.Sleep(shortestGPUPause)
		trees, pause := g.live()
		if len(trees) == 0 {
			return
		}
		if time.Since(last) < max(pause, rest) {
			continue
		}
		begun := time.Now()
		byPID, err := g.query()
		last, rest = time.Now(), gpuRestFactor*time.Since(begun)
		if err == nil {
			addGPUSamples(trees.Live(), byPID)
		} else if !warned && !errors.Is(err, exec.ErrNotFound) {
			g.log.Warn("nvidia-smi does not say what jobs use of their GPUs", "error", err)
			warned = true
		}
	}
}

func addGPUSamples(trees proc.Trees, byPID map[int]gpuShare) {
	for i, pids := range trees.PIDs() {
		var sum gpuShare
		for _, pid := range pids {
			sum = sum.plus(byPID[pid])
		}
		if len(pids) > 0 {
			trees[i].AddGPUSample(sum.percent, sum.memory)
		}
	}
}

// query runs nvidia-smi as the keeper's own user, from the agent's PATH. If that hangs in the driver, where it cannot be killed,
// so does query, and no other piles up behind it.
func (g *gpuSampler) query() (map[int]gpuShare, error) {
	path, err := exec.LookPath("nvidia-smi")
	if err != nil {
		return nil, err
	}
	var report boundedBuffer
	writer, outputEnded, err := pipeTo(&report)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), gpuQueryTimeout)
	defer cancel()
	tree, err := g.reaper.Start(ctx, proc.Command{
		Args: []string{path, "-q", "-x"}, Env: []string{"PATH=" + os.Getenv("PATH")}, As: proc.OwnIdentity(),
		Prepare: func() ([]*os.File, error) {
			if err := preload(path); err != nil {
				return nil, err
			}
			return proc.Duplicate(os.Stdin, writer, writer)
		},
	})
	if err == nil {
		err = awaitOrKill(ctx, tree)
	}
	outputEnded()
	if err != nil {
		return nil, err
	}
	return parseGPUReport(report.content)
}

// awaitOrKill returns once a tree is gone, however long that takes.
func awaitOrKill(ctx context.Context, tree *proc.Tree) error {
	select {
	case <-tree.Gone():
		status, _ := tree.Status()
		return errorOfExit(status)
	case <-ctx.Done():
	}
	for {
		proc.Trees{tree}.Kill()
		select {
		case <-tree.Gone():
			return errors.New("timed out")
		case <-time.After(gpuQueryTimeout):
		}
	}
}

// gpuShare is what one process uses, over all GPUs.
type gpuShare struct {
	percent float64
	memory  uint64
}

func (s gpuShare) plus(other gpuShare) gpuShare {
	return gpuShare{s.percent + other.percent, s.memory + other.memory}
}

// parseGPUReport reads the output of nvidia-smi -q -x. That gives only the use of a whole GPU, so its processes share it evenly.
func parseGPUReport(text []byte) (map[int]gpuShare, error) {
	var report struct {
		GPUs []struct {
			Use       string `xml:"utilization>gpu_util"`
			Processes []struct {
				PID    string `xml:"pid"`
				Memory string `xml:"used_memory"`
			} `xml:"processes>process_info"`
		} `xml:"gpu"`
	}
	if err := xml.Unmarshal(text, &report); err != nil {
		return nil, fmt.Errorf("%w: %.200q", err, bytes.TrimSpace(text))
	}
	// A figure that a GPU lacks, as one in MIG mode lacks its use, is "N/A".
	number := func(text, unit string) uint64 {
		n, _ := strconv.ParseUint(strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(text), unit)), 10, 32)
		return n
	}
	byPID := map[int]gpuShare{}
	for _, gpu := range report.GPUs {
		for _, p := range gpu.Processes {
			pid := int(number(p.PID, ""))
			byPID[pid] = byPID[pid].plus(gpuShare{float64(number(gpu.Use, "%")) / float64(len(gpu.Processes)), number(p.Memory, "MiB") << 20})
		}
	}
	return byPID, nil
}
