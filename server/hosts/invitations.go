package hosts

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/auth"
)

// CheckInvitation says why a host may not join under a name with a genuine token, or returns nil.
//
// A revoked host may have kept any token that is older than its revocation. Such a token never admits that host's name again.
// A node's token goes on admitting the other names that it lists, or else those that the cluster knows as nodes, since every
// stateless node's image may hold it. A token of another role makes an administrator, so it is void unless it lists
// hosts and none of them has been revoked.
func CheckInvitation(view *fsm.State, invitation *auth.Invitation, name string) error {
	const remedy = "quorate hosts invite prints a new one"
	errVoid := errors.New("the join token was voided when a host was revoked; " + remedy)
	if invitation.Enrolment < view.Trust().GetJoinTokensFrom() {
		return errVoid
	}
	listed, err := hostlist.Expand(invitation.Hosts)
	if err != nil || len(listed) > 0 && !slices.Contains(listed, name) {
		return fmt.Errorf("the join token is only for %.200s, and not for %s", invitation.Hosts, name)
	}
	revoked := map[string]bool{}
	for _, revocation := range view.Trust().GetRevocations() {
		if revocation.Role == "" && invitation.Enrolment < revocation.Enrolment { // One with a role only replaces a certificate.
			revoked[revocation.Name] = true
		}
	}
	switch {
	case len(revoked) == 0:
		return nil
	case revoked[name]:
		return fmt.Errorf("the join token was voided for %s when that host was revoked; %s", name, remedy)
	case invitation.Role != auth.RoleNode && (len(listed) == 0 || slices.ContainsFunc(listed, func(host string) bool { return revoked[host] })):
		return errVoid
	case len(listed) == 0 && view.Layout().Machine(name) == nil:
		return fmt.Errorf("the join token was voided when a host was revoked, except for nodes that the cluster knows, and %s is none; %s", name, remedy)
	}
	return nil
}
