package fsm

import (
	"math"
	"slices"
)

// tellAllV1 reviews the conditions of a span at cluster version 1: those of all users in one order, and none that these
// reviews add.
func (t *txn) tellAllV1(span waiterSpan) {
	var waiters []waiter
	for _, owner := range t.ownersWaitingOn(span.from.target, span.news) {
		span.from.owner = owner
		waiters = append(waiters, t.waitersIn(span, math.MaxInt)...)
	}
	slices.SortFunc(waiters, waiter.compareWithinTarget)
	for _, w := range waiters {
		t.tellOne(&span, w)
	}
}
