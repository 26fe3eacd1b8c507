package step

import (
	"os"
	"slices"
	"sync"
)

// inputFanout gives a step's input to the tasks on this node that read it, to each at its own pace.
// Commonly only rank 0 reads, and the tasks that do not read must not hold it up.
type inputFanout struct {
	mu      sync.Mutex
	changed *sync.Cond
	held    []byte // what some task has yet to take; it is only ever appended to
	taken   int    // the bytes before held
	ended   bool
	offsets []*int // how far each task that still reads has come in the whole input
}

func newInputFanout() *inputFanout {
	in := &inputFanout{}
	in.changed = sync.NewCond(&in.mu)
	return in
}

// put adds to the input, and may end it. It never waits.
func (in *inputFanout) put(data []byte, last bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.held, in.ended = append(in.held, data...), in.ended || last
	in.changed.Broadcast()
}

// feed writes the input to the tasks, and calls took with each number of bytes that all the tasks that still read have
// had. It returns once the input has ended.
func (in *inputFanout) feed(tasks []*task, took func(bytes int)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, t := range tasks {
		if t.input != nil {
			offset := new(int)
			in.offsets = append(in.offsets, offset)
			go func() {
				if in.copyTo(t.input, offset) && !t.terminal {
					_ = t.input.Close() // It is closed already if the task has ended.
				}
			}()
		}
	}
	for !in.ended || len(in.held) > 0 {
		slowest := in.taken + len(in.held)
		for _, offset := range in.offsets {
			slowest = min(slowest, *offset)
		}
		bytes := slowest - in.taken
		if bytes == 0 {
			in.changed.Wait()
			continue
		}
		in.held, in.taken = in.held[bytes:], slowest
		in.mu.Unlock()
		took(bytes)
		in.mu.Lock()
	}
}

// copyTo writes the input to one task's pipe, and reports whether that took all of it.
func (in *inputFanout) copyTo(pipe *os.File, offset *int) (whole bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	defer func() {
		in.offsets = slices.DeleteFunc(in.offsets, func(other *int) bool { return other == offset })
		in.changed.Broadcast()
	}()
	for {
		next := in.held[*offset-in.taken:]
		if len(next) == 0 {
			if in.ended {
				return true
			}
			in.changed.Wait()
			continue
		}
		in.mu.Unlock()
		n, err := pipe.Write(next)
		in.mu.Lock()
		if err != nil {
			return false
		}
		*offset += n
		in.changed.Broadcast()
	}
}
