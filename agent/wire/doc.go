// Package wire holds the messages that an agent exchanges with its keepers and its witnesses, and
// those that they store. It is not for outside programs.
//
// An agent sends a keeper a [Request], and the keeper sends an [Update]; package keeper explains both, and the [Record]s of its
// journal. A node and its witnesses exchange a [WitnessMessage], and the node saves its [Witnesses]; package reconcile explains
// those. The messages are defined in agent/proto.
//
// Keepers outlive upgrades, so an agent must understand every older keeper and its journal. Fields
// are only ever added, and a change of meaning raises Protocol.
package wire

// Protocol is the version of the keeper's protocol and journal that this binary speaks.
const Protocol = 1

// CallerKey is the key of the metadata that holds an encoded Caller.
const CallerKey = "quorate-caller-bin"
