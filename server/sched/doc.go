// Package sched decides which jobs start, where, and why the others wait. It is not for outside
// programs. docs/scheduling.md describes the policy.
//
// Everything here is a pure function of a view of the state and a time, in nanoseconds since 1970:
// it reads no clock and depends on no map order. All of it is safe for concurrent use.
//
// The layers, from the bottom:
//
//   - A site is the nodes and switches of one layout.Layout, and a shape is what a kind of job needs of
//     them. Both are compiled once and shared.
//   - A timeline is what is free on each node from now on. A node makes an offer for a window of it,
//     and a choice among offers becomes a placement.
//   - A pass walks the queue once, and books starts, preemptions and reserved starts on a timeline.
//     Free resources only shrink during a pass, so a shape that did not fit is never tried again.
//   - [Plan] returns the decisions of a pass. A [Forecast] keeps its timeline, and answers questions
//     with the checks that made those decisions.
package sched
