package replica

import "sync/atomic"

// latest holds a value that one goroutine at a time replaces and any number watch.
type latest[T any] struct {
	current atomic.Pointer[version[T]]
}

type version[T any] struct {
	value    T
	replaced chan struct{}
}

// get returns the value, and a channel that is closed when it has been replaced.
func (l *latest[T]) get() (T, <-chan struct{}) {
	v := l.current.Load()
	return v.value, v.replaced
}

func (l *latest[T]) set(value T) {
	if old := l.current.Swap(&version[T]{value, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}
