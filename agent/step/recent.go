package step

// recentKeys is far more steps than an attempt can have while a client tries to repeat one.
const recentKeys = 1 << 16

// recent is a set that remembers at least the latest recentKeys keys, and at most twice as many. Its zero value is empty.
type recent[Key comparable] struct{ newer, older map[Key]bool }

func (r *recent[Key]) has(key Key) bool { return r.newer[key] || r.older[key] }

func (r *recent[Key]) add(key Key) {
	if r.newer == nil || len(r.newer) == recentKeys {
		r.newer, r.older = map[Key]bool{}, r.newer
	}
	r.newer[key] = true
}
