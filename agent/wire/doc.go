// Package wire holds the messages that an agent exchanges with its keepers and its witnesses, and
// those that they store. It is not for outside programs.
//
// Keepers outlive upgrades, so an agent must understand every older keeper and its journal. Fields
// are only ever added, and a change of meaning raises Protocol.
package wire

// Protocol is the version of the keeper's protocol and journal that this binary speaks.
const Protocol = 1

// CallerKey is the key of the metadata that holds an encoded Caller.
const CallerKey = "quorate-caller-bin"
