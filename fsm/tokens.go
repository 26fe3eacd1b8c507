package fsm

// Tokens are not stored. Each carries the index of the state that it was issued from, so one number
// for each user says which of them are void.

// TokensRevokedAt returns the index below which the user's tokens are void.
func (s *State) TokensRevokedAt(uid uint32) uint64 { return lookup(&s.revocations, uid).GetIndex() }

func (t *txn) revokeTokens(cmd *RevokeTokens) {
	t.revocations.Set(cmd.Uid, &Revocation{Uid: cmd.Uid, Index: t.Index()})
}
