package quota

// Queue holds items for several owners, and gives them out to the owners in turn. So one owner's backlog delays another's item
// by only one of its own. Its zero value is empty. It is not safe for concurrent use.
type Queue[Owner comparable, Item any] struct {
	turns []Owner // those who have items, the next first
	items map[Owner][]Item
}

// Put adds an item behind its owner's others.
func (q *Queue[Owner, Item]) Put(owner Owner, item Item) {
	if q.items == nil {
		q.items = map[Owner][]Item{}
	}
	if len(q.items[owner]) == 0 {
		q.turns = append(q.turns, owner)
	}
	q.items[owner] = append(q.items[owner], item)
}

// Len returns how many items an owner has.
func (q *Queue[Owner, Item]) Len(owner Owner) int { return len(q.items[owner]) }

// Take removes the oldest item of the owner whose turn it is, unless there is none.
func (q *Queue[Owner, Item]) Take() (item Item, found bool) {
	if len(q.turns) == 0 {
		return item, false
	}
	owner := q.turns[0]
	items := q.items[owner]
	item, items[0] = items[0], item
	q.turns, q.items[owner] = q.turns[1:], items[1:]
	if len(items) > 1 {
		q.turns = append(q.turns, owner)
	} else {
		delete(q.items, owner)
	}
	return item, true
}
