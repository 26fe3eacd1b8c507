package intern

import (
	"runtime"
	"sync"
	"weak"
)

// Pool holds one T for each encoding that is in use. Its zero value is empty. It is safe for concurrent use.
type Pool[T any] struct {
	values sync.Map // of weak.Pointer[T], by string
}

type entry[T any] struct {
	encoded string
	value   weak.Pointer[T]
}

// Get returns the value of an encoding, which the caller must not change. It calls decode if the pool has none.
// The string that decode is given may be kept in the value, at no further cost.
func (p *Pool[T]) Get(encoded []byte, decode func(encoded string) (*T, error)) (*T, error) {
	key := string(encoded)
	if known, ok := p.values.Load(key); ok {
		if value := known.(weak.Pointer[T]).Value(); value != nil {
			return value, nil
		}
	}
	value, err := decode(key)
	if err != nil {
		return nil, err
	}
	// Two callers may get here at once. Each then has a copy of its own, which is equal to the other's.
	added := entry[T]{key, weak.Make(value)}
	p.values.Store(key, added.value)
	runtime.AddCleanup(value, p.drop, added)
	return value, nil
}

func (p *Pool[T]) drop(e entry[T]) { p.values.CompareAndDelete(e.encoded, e.value) }
