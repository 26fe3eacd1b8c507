// Package gossip tells a cluster's daemons which of them are alive, and carries the few messages that
// nodes send each other directly. It is not for outside programs.
//
// All traffic is encrypted with the cluster's gossip key and labelled with its id. Any holder of that
// key can declare a member dead, so health is advice: it keeps new work away from a node and never
// ends a job. A direct message is also signed, so its sender is known for certain. It may be lost,
// delayed or repeated.
package gossip
