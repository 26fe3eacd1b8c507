package fsm

import "github.com/quorate/quorate/rpc"

// userScopesV1 goes by the name under which a job was submitted. Jobs count in these scopes and in those
// of userScopesOf at either version, so raising the version needs no recount.
func userScopesV1(owner *rpc.User, account, qos string) userScopes {
	name := owner.GetName()
	return userScopes{Scope("o" + name), associationScope(account, name), Scope("r" + qos + "\x00" + name)}
}
