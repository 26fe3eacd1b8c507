// Package lease is the leader's half of fencing: it decides when a silent node's jobs are surely dead.
// It reads no clock and does no I/O, and is not for outside programs.
//
// A node's keeper kills its requeueable jobs when its lease runs out. The lease is dated from the
// keeper's own request. The leader can renew it at any time; a majority of the node's witnesses can
// renew it only while it is still live.
//
// Let W be the lease plus a margin. The leader asks the witnesses about a node at a time T, and gives
// the node up only if it confirmed no renewal from T-W on, and a majority answers that they did not
// vouch between T-W and T. Any two majorities overlap, so no renewal dates from that window, the
// lease ran out a margin before T, and no later word of a witness can bring it back.
//
// A witness is the agent at one address. One that restarts there counts its quiet from its start, and a host
// that takes its name elsewhere does not speak for it. [Chooser] says which witnesses a node should have.
// integration/model checks all this with spin.
package lease
