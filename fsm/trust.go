package fsm

import (
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc/auth"
)

// Trust returns which certificates, join tokens and gossip keys are good. It may be nil.
func (t *headerTable) Trust() *Trust { return t.header.Trust }

// Next returns a number for a time that is above every one in use. A certificate or a join token that
// has it for its enrolment is good until a later revocation.
func (t *Trust) Next(now int64) uint64 { return max(t.GetRevision()+1, uint64(now)) }

// Generations returns those of the gossip key that are in use, the one to send with first.
func (t *Trust) Generations() []uint64 {
	if len(t.GetGossipKeys()) == 0 {
		return []uint64{0}
	}
	return t.GossipKeys
}

// Rotating reports whether the gossip key is being replaced.
func (t *Trust) Rotating() bool {
	return !slices.Equal(t.Generations(), []uint64{t.GetWantedGossipKey()})
}

func (t *txn) editTrust() *Trust {
	trust := table.Edit(t.Trust())
	trust.Revision, t.header.Trust = trust.Next(t.now), trust
	return trust
}

func (t *txn) changeTrust(cmd *ChangeTrust) *Result {
	trust := t.editTrust()
	for _, named := range cmd.Revocations {
		trust.Revocations = slices.DeleteFunc(slices.Clone(trust.Revocations), func(old *auth.Revocation) bool {
			return old.Name == named.Name && (named.Role == "" || old.Role == named.Role)
		})
		trust.Revocations = append(trust.Revocations, &auth.Revocation{Name: named.Name, Role: named.Role, Enrolment: trust.Revision + 1})
	}
	if cmd.VoidJoinTokens {
		trust.JoinTokensFrom = trust.Revision + 1
	}
	if cmd.RotateGossipKey {
		trust.WantedGossipKey = trust.Revision
	}
	return new(Result)
}

// advanceGossipKey takes one of three steps, between which every daemon must hear of the last: all can
// read the new key, all send with it, and all forget the old.
func (t *txn) advanceGossipKey(cmd *AdvanceGossipKey) {
	if cmd.Revision != t.Trust().GetRevision() || !t.Trust().Rotating() {
		return
	}
	trust := t.editTrust()
	keys, wanted := trust.Generations(), trust.WantedGossipKey
	switch at := slices.Index(keys, wanted); {
	case at < 0:
		trust.GossipKeys = append(slices.Clone(keys), wanted)
	case at > 0:
		trust.GossipKeys = slices.Concat([]uint64{wanted}, keys[:at], keys[at+1:])
	default:
		trust.GossipKeys = []uint64{wanted}
	}
}
