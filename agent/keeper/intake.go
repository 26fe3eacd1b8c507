package keeper

import (
	"os"
	"slices"
	"sync"
)

// intake gives a step's input to the tasks on this node that read it, to each at its own pace: commonly
// only rank 0 reads, and the others must not keep the input from it.
type intake struct {
	mu      sync.Mutex
	changed *sync.Cond
	held    []byte // what some task has yet to take; it is only ever appended to
	taken   int    // the bytes before held
	ended   bool
	places  []*int // of the tasks that still read, in the whole input
}

func newIntake() *intake {
	in := &intake{}
	in.changed = sync.NewCond(&in.mu)
	return in
}

// put adds to the input, and may end it. It never waits.
func (in *intake) put(data []byte, last bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.held, in.ended = append(in.held, data...), in.ended || last
	in.changed.Broadcast()
}

// feed writes the input to the tasks, and tells took of what all that still read have had. It returns
// once the input has ended.
func (in *intake) feed(tasks []*task, took func(bytes int)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, t := range tasks {
		if t.input != nil {
			place := new(int)
			in.places = append(in.places, place)
			go func() {
				if in.copyTo(t.input, place) && !t.terminal {
					_ = t.input.Close() // The task's end may have done so already.
				}
			}()
		}
	}
	for !in.ended || len(in.held) > 0 {
		slowest := in.taken + len(in.held)
		for _, place := range in.places {
			slowest = min(slowest, *place)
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

// copyTo reports whether the pipe took all of the input.
func (in *intake) copyTo(pipe *os.File, place *int) (whole bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	defer func() {
		in.places = slices.DeleteFunc(in.places, func(other *int) bool { return other == place })
		in.changed.Broadcast()
	}()
	for {
		next := in.held[*place-in.taken:]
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
		*place += n
		in.changed.Broadcast()
	}
}
