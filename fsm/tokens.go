package fsm

import "github.com/quorate/quorate/fsm/table"

// revocationTable says which tokens are void. Tokens themselves are not stored. Each carries the index of the state
// that it was issued from, so one index for each user is enough.
type revocationTable struct {
	revocations table.Map[uint32, *Revocation] // by uid
}

func (t *revocationTable) len() int { return t.revocations.Len() }

func (t *revocationTable) save(w *snapshotWriter) { writeAll(w, t.revocations.Values()) }

func (t *revocationTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, t.storeRevocation)
}

func (t *revocationTable) storeRevocation(r *Revocation) { t.revocations.Set(r.Uid, r) }

// TokensRevokedAt returns the index below which the user's tokens are void.
func (t *revocationTable) TokensRevokedAt(uid uint32) uint64 {
	return t.revocations.Get(uid).GetIndex()
}

// TokensRevokedTime returns when the user's tokens were last revoked, or zero. It serves for tokens that carry no index.
func (t *revocationTable) TokensRevokedTime(uid uint32) int64 {
	return t.revocations.Get(uid).GetTime()
}

func (t *txn) revokeTokens(uid uint32) {
	revocation := &Revocation{Uid: uid, Index: t.Index()}
	if !t.AtVersion1() {
		revocation.Time = t.now
	}
	t.storeRevocation(revocation)
}
