// Package layout describes the cluster's nodes and partitions as jobs see them. It is not for outside programs.
//
// Two sources say what a node is. Its agent detects its hardware and reports that when it joins. The cluster
// document may declare other figures, and adds features, a weight and partitions. [Build] combines the two into a
// [Layout], in which a declared figure wins over a detected one. [Machine.Offer] is the one place that works out what
// a CPU is on a node, which of its cores jobs can be given, and what is kept for the system.
//
// A Layout never changes, and holds nothing that changes often: whether a node responds, is drained or runs jobs is
// in the state. So successive states share one Layout until the document or some node's hardware changes, and the
// scheduler keeps what it works out from a Layout for just that long.
package layout
