// Package gossip tells a cluster's daemons which of them are alive, and carries the few messages that nodes send each other
// directly. It is not for outside programs.
//
// A [Member] wraps hashicorp/memberlist, in which members probe each other and spread the results. The leader uses them to
// keep new work away from a node within seconds of its failure. Memberlist never speaks again to a member that it has found
// dead, so each Member also keeps trying to rejoin the controllers and other missing members (rejoin.go).
//
// All traffic is encrypted with the cluster's gossip key and labelled with the cluster's id. Any holder of that key can
// declare a member dead, so gossip's opinion is only advice, and never ends a job.
//
// [Member.Send] carries the messages between a node and its witnesses, which server/lease describes. Such a message is also
// signed with the sender's own key, so its sender is known for certain. It may be lost, delayed or repeated.
package gossip
