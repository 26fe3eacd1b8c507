package proc

import (
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A young tree is sampled often, so that a short one is seen at all, and an old one seldom.
const (
	shortestPause = 4 * time.Millisecond
	longestPause  = 5 * time.Second
	// restFactor keeps the sampling of an old tree to a hundredth of a CPU.
	restFactor = 100
	// sampleWait is how long a caller waits for a fresh sample. A process that hangs in the kernel can hold one up.
	sampleWait = time.Second
)

// Usage is what a tree has used. Orphans that have died count only as far as a sample saw them.
type Usage struct {
	User, System  time.Duration
	MajorFaults   uint64
	Read, Written uint64 // bytes, by system calls
	// Memory and Virtual are peaks, in bytes. Memory has programs and libraries, but no other files.
	Memory, Virtual uint64
	GPU             GPUUsage
}

// GPUUsage sums up the calls to AddGPUSample.
type GPUUsage struct {
	Samples    uint64
	Percents   float64 // their sum
	PeakMemory uint64
}

// raise lifts each figure but those of GPUs to another's. Each is a counter or a peak, so none ever falls.
func (u *Usage) raise(to Usage) {
	u.User, u.System, u.MajorFaults = max(u.User, to.User), max(u.System, to.System), max(u.MajorFaults, to.MajorFaults)
	u.Read, u.Written = max(u.Read, to.Read), max(u.Written, to.Written)
	u.Memory, u.Virtual = max(u.Memory, to.Memory), max(u.Virtual, to.Virtual)
}

// meter holds what is known of a tree's usage.
type meter struct {
	// Only the thread that follows the root uses these.
	inherited int64    // at least this process's peak in KiB when it started the root, which the kernel counts as the root's too
	io        *os.File // the root's counters, which only root could open once it has exited

	sampling sync.Mutex // held during a sample
	execDone bool       // guarded by sampling: the root has been seen as its own program

	mu    sync.Mutex
	usage Usage
	last  map[int]memory // the processes of the last sample
	peak  uint64         // the highest that the kernel has given for any one process, with its mapped files
}

// Usage returns what each tree has used so far. It samples those that live.
func (all Trees) Usage() []Usage {
	var sampled sync.WaitGroup
	asked := time.Now()
	for _, tree := range all.Live() {
		sampled.Go(func() { tree.sample(asked) })
	}
	done := make(chan struct{})
	go func() {
		sampled.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(sampleWait):
	}
	used := make([]Usage, len(all))
	for i, tree := range all {
		used[i] = tree.meter.read()
	}
	return used
}

// PIDs returns the ids of each tree's live processes.
func (all Trees) PIDs() [][]int {
	asked, ids := time.Now(), make([][]int, len(all))
	for i, tree := range all {
		for _, p := range tree.reaper.sampledMembers(tree, asked) {
			ids[i] = append(ids[i], p.pid)
		}
	}
	return ids
}

// AddGPUSample notes how much of the GPUs the tree uses now, where 100 is the whole of one.
func (tree *Tree) AddGPUSample(percent float64, memory uint64) {
	tree.meter.mu.Lock()
	defer tree.meter.mu.Unlock()
	gpu := &tree.meter.usage.GPU
	gpu.Samples, gpu.Percents, gpu.PeakMemory = gpu.Samples+1, gpu.Percents+percent, max(gpu.PeakMemory, memory)
}

func (m *meter) read() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}

// startMeter is called as soon as the root runs.
func (tree *Tree) startMeter(pid int) {
	m := &tree.meter
	m.io, _ = os.Open("/proc/" + strconv.Itoa(pid) + "/io") // Without it, the samples must do.
	var own unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &own) // It fails only for a bad argument.
	// The root may inherit a megabyte or two more: the kernel's count is not exact, and this process may grow before the exec is done.
	m.inherited = own.Maxrss + own.Maxrss/4
	go tree.keepSampling()
}

// finishMeter takes the figures of the root and of the children that it has reaped. The root has exited, and reap reaps it.
func (tree *Tree) finishMeter(reap func(*unix.Rusage)) {
	m := &tree.meter
	var final Usage
	if m.io != nil {
		final.Read, final.Written = readIO(m.io)
		_ = m.io.Close() // It was only read.
		m.io = nil
	}
	var used unix.Rusage
	reap(&used)
	final.User, final.System, final.MajorFaults = time.Duration(used.Utime.Nano()), time.Duration(used.Stime.Nano()), uint64(used.Majflt)
	m.mu.Lock()
	defer m.mu.Unlock()
	// This is the peak of the largest process, which no sample may have seen.
	if peak := uint64(used.Maxrss) << 10; used.Maxrss > m.inherited && peak > m.peak {
		var mappedData uint64
		for _, own := range m.last {
			mappedData = max(mappedData, own.mappedData)
		}
		final.Memory = peak - min(peak, mappedData)
	}
	m.usage.raise(final)
}

func (m *meter) note(now Usage, held []memory) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage.raise(now)
	m.last = make(map[int]memory, len(held))
	for _, own := range held {
		m.last[own.pid], m.peak = own, max(m.peak, own.peak)
	}
}

func (tree *Tree) keepSampling() {
	begun := time.Now()
	for pause := shortestPause; ; {
		select {
		case <-tree.gone:
			return
		case <-time.After(pause):
		}
		now := time.Now()
		tree.sample(now.Add(-max(pause/4, tree.reaper.sampleScans.life()))) // The tasks of a step thus share a scan.
		age := time.Since(begun)
		pause = max(shortestPause, min(age/4, longestPause), min(restFactor*time.Since(now), age/2))
	}
}

// sample measures the processes that a scan begun after the time asked has found. It does nothing while another sample is taken.
func (tree *Tree) sample(asked time.Time) {
	m := &tree.meter
	if !m.sampling.TryLock() {
		return
	}
	defer m.sampling.Unlock()
	var now Usage
	var held []memory
	// A child's counters pass to its parent when it is reaped. Parents come first, so none is counted twice.
	for _, member := range tree.reaper.sampledMembers(tree, asked) {
		p, err := readProcess(member.pid)
		if err != nil || p.processKey != member.processKey {
			continue
		}
		now.User, now.System, now.MajorFaults = now.User+p.user, now.System+p.system, now.MajorFaults+p.majorFaults
		if file, err := os.Open("/proc/" + strconv.Itoa(p.pid) + "/io"); err == nil {
			read, written := readIO(file)
			now.Read, now.Written = now.Read+read, now.Written+written
			_ = file.Close() // It was only read.
		}
		if p.pid == tree.pid && !m.execDone {
			if m.execDone = !awaitsExec(p.pid); !m.execDone {
				continue
			}
		}
		if own, err := readMemory(p.pid); err == nil {
			own.parent = p.parent
			held = append(held, own)
		}
	}
	held = withoutBorrowers(held)

	m.mu.Lock()
	known, last := m.usage.Memory, m.last
	m.mu.Unlock()
	var sum uint64
	for _, own := range held {
		sum, now.Virtual = sum+own.resident-own.mappedData, now.Virtual+own.virtual
		now.Memory = max(now.Memory, own.resident-own.mappedData)
		// A new peak came since the last sample, and includes the files that the process had mapped then.
		if before := last[own.pid]; own.peak > before.peak {
			now.Memory = max(now.Memory, own.peak-min(own.peak, max(own.mappedData, before.mappedData)))
		}
	}
	if sum > max(known, now.Memory) { // Otherwise the costly count of shared pages could change nothing.
		now.Memory = max(now.Memory, heldTogether(held))
	}
	m.note(now, held)
}
