package simulation

import (
	"container/heap"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

// engine is virtual time and chance.
type engine struct {
	now     time.Duration
	random  *rand.Rand
	queue   eventQueue
	made    int // events so far
	tasks   []*task
	current *task
}

// process is something that can be killed or frozen, with all that it has planned.
type process struct {
	dead    bool
	frozen  int
	backlog []func() // came due while it was frozen
}

func (p *process) runs() bool { return p != nil && !p.dead && p.frozen == 0 }

func (p *process) do(action func()) {
	switch {
	case p == nil || p.runs():
		action()
	case !p.dead:
		p.backlog = append(p.backlog, action)
	}
}

func (p *process) thaw() {
	p.frozen--
	backlog := p.backlog
	p.backlog = nil
	for _, action := range backlog {
		p.do(action)
	}
}

type event struct {
	at     time.Duration
	order  int
	owner  *process // nil for the world's own
	action func()
}

type eventQueue []*event

func (a eventQueue) Len() int { return len(a) }

func (a eventQueue) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a eventQueue) Swap(i, j int) { a[i], a[j] = a[j], a[i] }

func (a *eventQueue) Push(e any) { *a = append(*a, e.(*event)) }

func (a *eventQueue) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (e *engine) after(delay time.Duration, owner *process, action func()) {
	e.made++
	heap.Push(&e.queue, &event{e.now + max(delay, 0), e.made, owner, action})
}

func (e *engine) step() {
	next := heap.Pop(&e.queue).(*event)
	e.now = next.at
	next.owner.do(next.action)
}

func (e *engine) chance(p float64) bool { return e.random.Float64() < p }

func (e *engine) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(e.random.Int64N(int64(limit)))
}

// instant is how long something takes within one host.
func (e *engine) instant() time.Duration { return e.upTo(time.Millisecond) }

func pick[T any](w *world, values ...T) T { return values[w.random.IntN(len(values))] }

// task runs code that blocks, as a coroutine: only one runs at a time, and only when an event resumes it.
type task struct {
	engine    *engine
	owner     *process
	resume    func() (struct{}, bool)
	stop      func()
	yield     func(struct{}) bool
	waking    bool
	signalled bool
	cancelled bool
}

// unwinding is the panic that ends a task when the run is over.
type unwinding struct{}

func (e *engine) spawn(owner *process, body func(*task)) *task {
	t := &task{engine: e, owner: owner}
	t.resume, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != (unwinding{}) {
				panic(fmt.Sprintf("%v\n%s", cause, debug.Stack()))
			}
		}()
		t.yield = yield
		body(t)
	})
	e.tasks = append(e.tasks, t)
	t.wake()
	return t
}

// wake makes the task look again at what it waits for.
func (t *task) wake() {
	if t.waking {
		return
	}
	t.waking = true
	t.engine.after(t.engine.instant(), t.owner, func() {
		t.waking, t.engine.current = false, t
		t.resume()
	})
}

// signal ends the task's present or next rest.
func (t *task) signal() {
	t.signalled = true
	t.wake()
}

func (t *task) cancel() {
	t.cancelled = true
	t.wake()
}

// await blocks until the condition holds or the task is cancelled, and reports whether it holds.
func (t *task) await(condition func() bool) bool {
	for !condition() {
		if t.cancelled {
			return false
		}
		if !t.yield(struct{}{}) {
			panic(unwinding{})
		}
	}
	return true
}

// within is await for a limited time.
func (t *task) within(limit time.Duration, condition func() bool) bool {
	over, end := false, t.engine.now+limit
	t.engine.after(limit, t.owner, func() {
		if !over {
			t.wake()
		}
	})
	t.await(func() bool { return condition() || t.engine.now >= end })
	over = true
	return condition()
}

func (t *task) sleep(length time.Duration) { t.within(length, func() bool { return false }) }

// rest blocks until the task is signalled, or for so long.
func (t *task) rest(limit time.Duration) {
	t.within(limit, func() bool { return t.signalled })
	t.signalled = false
}
