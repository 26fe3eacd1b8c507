package rest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc"
)

func withDeleted(name string) parameter {
	return parameter{name: name, kind: boolean, help: "Has no effect: what is deleted is not kept"}
}

func qosParameters() []parameter {
	return []parameter{
		{name: "name", kind: list, help: "Only those with these names"},
		{name: "id", kind: list, help: "Only those with these ids"},
		{name: "description", kind: list, help: "Only those with these descriptions"},
		{name: "preempt_mode", kind: list, help: "Only those with these modes"},
		{name: "format", help: "Has no effect"},
		withDeleted("Include deleted QOS"),
	}
}

func extrasParameters() []parameter {
	return []parameter{
		{name: "with_assocs", kind: boolean, help: "Fill in associations"},
		{name: "with_coords", kind: boolean, help: "Fill in coordinators"},
		{name: "with_wckeys", kind: boolean, help: "Has no effect: workload keys are not tracked"},
		withDeleted("with_deleted"),
	}
}

func accountsParameters() []parameter {
	const noFlags = "accounts have no such flag"
	return []parameter{
		{name: "description", kind: list, help: "Only those with these descriptions"},
		{name: "WithAssociations", kind: boolean, help: "Fill in associations"},
		{name: "WithCoordinators", kind: boolean, help: "Fill in coordinators"},
		withDeleted("DELETED"),
		{name: "NoUsersAreCoords", kind: boolean, refusal: noFlags},
		{name: "UsersAreCoords", kind: boolean, refusal: noFlags},
	}
}

func usersParameters() []parameter {
	return append(extrasParameters(),
		parameter{name: "admin_level", kind: list, help: "Only those with these levels"},
		parameter{name: "default_account", kind: list, help: "Only those with these default accounts"},
		parameter{name: "default_wckey", refusal: "workload keys are not tracked"},
		parameter{name: "without_defaults", kind: boolean, help: "Has no effect"})
}

func associationParameters() []parameter {
	const noUsage = "use shares, or sreport"
	return []parameter{
		{name: "account", kind: list, help: "Only those of these accounts"},
		{name: "user", kind: list, help: "Only those of these users"},
		{name: "partition", kind: list, help: "Only those for these partitions"},
		{name: "parent_account", kind: list, help: "Only accounts right below these"},
		{name: "qos", kind: list, help: "Only those that may use one of these qualities of service"},
		{name: "default_qos", kind: list, help: "Only those with these default qualities of service"},
		{name: "id", kind: list, help: "Only those with these ids"},
		{name: "cluster", kind: list, help: "Only those of these clusters"},
		{name: "Filter to only defaults", kind: boolean, help: "Only each user's default"},
		{name: "Include sub acct information", kind: boolean, help: "With account, also those of the accounts below"},
		{name: "Include the raw QOS or delta_qos", kind: boolean, refusal: "qos is always what holds, inherited or not"},
		{name: "Exclude limits from parents", kind: boolean, refusal: "limits are always those that hold, inherited or not"},
		{name: "Exclude parent id/name", kind: boolean, help: "Has no effect"},
		{name: "format", help: "Has no effect"},
		withDeleted("Include deleted associations"),
		{name: "Include usage", kind: boolean, refusal: noUsage},
		{name: "usage_start", refusal: noUsage},
		{name: "usage_end", refusal: noUsage},
	}
}

func (c *call) fetchAccounts(ctx context.Context) (*rpc.Accounts, error) {
	reply, err := c.cluster.GetAccounts(ctx, new(rpc.GetAccountsRequest))
	return reply.GetAccounts(), err
}

func (c *call) extras() slurmjson.Extras {
	return slurmjson.Extras{Associations: c.switchedOn("with_assocs", "WithAssociations"), Coordinators: c.switchedOn("with_coords", "WithCoordinators")}
}

// inPath reports whether a name is the one that the path has in some place, or the path has none there.
func (c *call) inPath(place, name string) bool {
	return c.PathValue(place) == "" || strings.EqualFold(c.PathValue(place), name)
}

// keep returns the items that match. As in Slurm, it is no error if there are none.
func keep[T any](c *call, items []T, matches func(T) bool) []T {
	items = slices.DeleteFunc(items, func(item T) bool { return !matches(item) })
	if len(items) == 0 {
		c.warn("the query found nothing")
	}
	return items
}

func (c *call) qos(ctx context.Context) (*slurmjson.QOSResponse, error) {
	all, err := c.fetchAccounts(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := c.encoder.TresIDs(ctx)
	if err != nil {
		return nil, err
	}
	response := c.encoder.QOS(ids, all.GetQos())
	response.QOS = keep(c, response.QOS, func(q slurmjson.QOS) bool {
		return c.inPath("qos", q.Name) && c.picks("name", q.Name) && c.picks("id", fmt.Sprint(q.ID)) &&
			c.picks("description", q.Description) && c.picks("preempt_mode", q.Preempt.Mode...)
	})
	return response, nil
}

func (c *call) accounts(ctx context.Context) (*slurmjson.AccountsResponse, error) {
	all, err := c.fetchAccounts(ctx)
	if err != nil {
		return nil, err
	}
	response := c.encoder.Accounts(all, c.extras())
	response.Accounts = keep(c, response.Accounts, func(a slurmjson.Account) bool {
		return c.inPath("account_name", a.Name) && c.picks("description", a.Description)
	})
	return response, nil
}

func (c *call) users(ctx context.Context) (*slurmjson.UsersResponse, error) {
	all, err := c.fetchAccounts(ctx)
	if err != nil {
		return nil, err
	}
	response := c.encoder.Users(all, c.extras())
	response.Users = keep(c, response.Users, func(u slurmjson.User) bool {
		return c.inPath("name", u.Name) && c.picks("admin_level", u.AdministratorLevel...) && c.picks("default_account", u.Default.Account)
	})
	return response, nil
}

func (c *call) associations(ctx context.Context) (*slurmjson.AssociationsResponse, error) {
	all, err := c.fetchAccounts(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := c.encoder.TresIDs(ctx)
	if err != nil {
		return nil, err
	}
	onlyDefaults, withBelow := c.switchedOn("Filter to only defaults"), c.switchedOn("Include sub acct information")
	response := c.encoder.Associations(ids, all)
	response.Associations = keep(c, response.Associations, func(a slurmjson.Association) bool {
		accounts := []string{a.Account}
		if withBelow {
			above, _, _ := strings.Cut(a.Lineage, "/0-")
			accounts = strings.Split("root"+above, "/")
		}
		return c.picks("account", accounts...) && c.picks("user", a.User) && c.picks("partition", a.Partition) &&
			c.picks("parent_account", a.ParentAccount) && c.picks("qos", a.QOS...) && c.picks("default_qos", a.Default.QOS) &&
			c.picks("id", fmt.Sprint(a.ID)) && c.picks("cluster", a.Cluster) && (a.IsDefault || !onlyDefaults)
	})
	return response, nil
}

func (c *call) association(ctx context.Context) (*slurmjson.AssociationsResponse, error) {
	response, err := c.associations(ctx)
	if err == nil && len(response.Associations) > 1 {
		return nil, invalidQuery.because("%d associations match; use associations for more than one", len(response.Associations))
	}
	return response, err
}

func (c *call) tres(ctx context.Context) (*slurmjson.TresResponse, error) { return c.encoder.Tres(ctx) }
