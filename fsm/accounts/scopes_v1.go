package accounts

// UserScopesV1 is UserScopes at cluster version 1, which goes by the name under which a job was submitted. Jobs
// count in both kinds of scope at either version, so raising the version needs no recount.
func (s Subject) UserScopesV1() UserScopes {
	name := s.Owner.GetName()
	return UserScopes{Scope("o" + name), associationScope(s.Account, name), Scope("r" + s.QOS + "\x00" + name)}
}
