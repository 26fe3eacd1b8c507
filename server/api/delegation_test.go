package api_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
)

// withToken returns the context of one who holds a token that a user has asked for.
func (c *controller) withToken(issuer uint32, request string) context.Context {
	c.Helper()
	issued, err := c.IssueToken(c.as(issuer), read(c, new(rpc.IssueTokenRequest), request))
	c.check(err)
	return auth.WithToken(c.Context(), issued.Token)
}

func TestARenewableTokenEndsWithItsIssuersRights(t *testing.T) {
	c := start(t, "administrators: [alice]")
	renewed, err := c.RenewToken(c.withToken(alice, `user: "root" scopes: TOKEN_SCOPE_JOBS`), new(rpc.RenewTokenRequest))
	c.check(err)
	alices, roots := auth.WithToken(c.Context(), renewed.Issued.Token), c.withToken(root, `user: "bob" scopes: TOKEN_SCOPE_JOBS`)

	c.configure("")
	_, err = c.RenewToken(alices, new(rpc.RenewTokenRequest))
	c.refused(err, codes.PermissionDenied, "issued by alice, who is no longer an administrator")

	_, err = c.RevokeTokens(c.as(root), &rpc.RevokeTokensRequest{User: "alice"})
	c.check(err)
	_, err = c.ListJobs(alices, new(rpc.ListJobsRequest))
	c.refused(err, codes.Unauthenticated, "revoked")
	_, err = c.RenewToken(roots, new(rpc.RenewTokenRequest))
	c.check(err)
}

func TestATokenForSomeAccountsLeavesItsUsersOtherJobs(t *testing.T) {
	c := start(t, "")
	c.changeAccounts(`put {accounts {name: "arts" coordinators: "alice"} accounts {name: "music" parent: "arts"} accounts {name: "physics"}}`)
	inside, outside := c.submit(alice, `account: "music"`), c.submit(alice, `account: "physics"`)
	token := c.withToken(alice, `scopes: TOKEN_SCOPE_JOBS accounts: "arts"`)

	_, err := c.CancelJobs(token, &rpc.CancelJobsRequest{Filter: filterOf(outside)})
	c.refused(err, codes.PermissionDenied, "it is for accounts arts")
	update := read(c, new(rpc.UpdateJobRequest), `spec {account: "arts"} update_mask {paths: "account"}`)
	update.Job = &rpc.JobRef{Id: outside}
	_, err = c.UpdateJob(token, update)
	c.refused(err, codes.PermissionDenied, "it is for accounts arts")

	_, err = c.CancelJobs(token, &rpc.CancelJobsRequest{Filter: &rpc.JobFilter{Users: []string{"alice"}}})
	c.check(err)
	c.expectJob(inside, "CANCELLED alice music")
	c.expectJob(outside, "PENDING alice physics")
}

func TestACoordinatorSetsNoPriority(t *testing.T) {
	c := start(t, "")
	c.changeAccounts(`put {accounts {name: "arts" coordinators: "alice"}}`)
	id := c.submit(bob, `account: "arts"`)
	c.refused(c.update(alice, id, `priority: 5`, "priority"), codes.PermissionDenied, "only an operator")
	c.check(c.update(root, id, `priority: 5`, "priority"))
}

func TestPrivateUsageHidesOthersPriorities(t *testing.T) {
	c := start(t, "private_data: usage")
	c.submit(alice, ``)
	c.submit(bob, ``)
	for uid, want := range map[uint32]int{root: 2, alice: 1} {
		listed, err := c.ListPriorities(c.as(uid), new(rpc.ListPrioritiesRequest))
		c.check(err)
		if len(listed.Priorities) != want {
			t.Errorf("uid %d sees %v", uid, listed.Priorities)
		}
	}
}

func TestACoordinatorTakesOverNoPastJobs(t *testing.T) {
	c := start(t, "")
	c.changeAccounts(`put {accounts {name: "arts" coordinators: "alice"}}`)
	add := func(uid uint32, name string) error {
		changes := read(c, new(rpc.AccountChanges), `put {accounts {name: "`+name+`" parent: "arts"}}`)
		_, err := c.ChangeAccounts(c.as(uid), &rpc.ChangeAccountsRequest{Changes: changes})
		return err
	}
	at := fmt.Sprintf("{seconds: %d}", time.Now().Unix())
	_, err := c.ImportHistory(c.as(root), read(c, new(rpc.ImportHistoryRequest), `jobs {job {
		id: 900 owner {name: "bob"} state: JOB_STATE_COMPLETED submit_time `+at+` end_time `+at+` spec {account: "former" resources {} admitted_size {}}
		attempts {number: 1 account: "former" qos: "normal" allocations {node: "n1" cpus: 1} start_time `+at+` end_time `+at+`}}}`))
	c.check(err)
	c.refused(add(alice, "former"), codes.PermissionDenied, "has been used outside account arts")
	c.check(add(root, "former"))

	c.finished(bob, `account: "music"`) // It never ran.
	c.check(add(alice, "music"))
}
