package sched

// heap keeps its least item on top.
type heap[T any] struct {
	items []T
	less  func(a, b T) bool
}

// newHeap takes over the slice.
func newHeap[T any](items []T, less func(a, b T) bool) heap[T] {
	h := heap[T]{items, less}
	for i := len(items)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
	return h
}

func (h *heap[T]) empty() bool { return len(h.items) == 0 }

func (h *heap[T]) top() T { return h.items[0] }

// replace puts an item in place of the top one.
func (h *heap[T]) replace(item T) {
	h.items[0] = item
	h.sink(0)
}

func (h *heap[T]) pop() {
	last := len(h.items) - 1
	h.items[0], h.items = h.items[last], h.items[:last]
	h.sink(0)
}

func (h *heap[T]) sink(i int) {
	for child := 2*i + 1; child < len(h.items); i, child = child, 2*child+1 {
		if child+1 < len(h.items) && h.less(h.items[child+1], h.items[child]) {
			child++
		}
		if !h.less(h.items[child], h.items[i]) {
			return
		}
		h.items[i], h.items[child] = h.items[child], h.items[i]
	}
}
