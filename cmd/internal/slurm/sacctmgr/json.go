package sacctmgr

import (
	"context"
	"slices"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
)

// respond returns what a request picks, in Slurm's schema. The encoder is given all accounts, since limits are inherited, and its
// answer is then narrowed to the lines that a table would have.
func (d *draft) respond(ctx context.Context, e *slurmjson.Encoder, r request) (slurmjson.Response, error) {
	switch r.entity {
	case tresEntity:
		return e.Tres(ctx)
	case clusterEntity:
		return e.Clusters(ctx)
	case accountEntity:
		return d.respondWithAccounts(e, r), nil
	case userEntity:
		return d.respondWithUsers(e, r), nil
	}
	ids, err := e.TresIDs(ctx)
	if err != nil {
		return nil, err
	}
	if r.entity == qosEntity {
		return e.QOS(ids, d.pickQos(r)), nil
	}
	picked, response := d.picked(r), e.Associations(ids, d.fetched)
	response.Associations = slices.DeleteFunc(response.Associations, func(a slurmjson.Association) bool { return picked.lacks(a.AssociationName) })
	return response, nil
}

func (d *draft) respondWithAccounts(e *slurmjson.Encoder, r request) slurmjson.Response {
	picked, response := d.picked(r), e.Accounts(d.fetched, r.extras())
	response.Accounts = slices.DeleteFunc(response.Accounts, func(a slurmjson.Account) bool { return !picked.accounts[a.Name] })
	for i := range response.Accounts {
		account := &response.Accounts[i]
		account.Associations = slices.DeleteFunc(account.Associations, picked.lacks)
	}
	return response
}

func (d *draft) respondWithUsers(e *slurmjson.Encoder, r request) slurmjson.Response {
	picked, response := d.picked(r), e.Users(d.fetched, r.extras())
	response.Users = slices.DeleteFunc(response.Users, func(u slurmjson.User) bool { return !picked.users[u.Name] })
	for i := range response.Users {
		user := &response.Users[i]
		user.Associations = slices.DeleteFunc(user.Associations, picked.lacks)
	}
	return response
}

func (r request) extras() slurmjson.Extras {
	return slurmjson.Extras{Associations: r.withAssociations, Coordinators: r.withCoordinators}
}

// pickedNames is the names in the lines of a listing.
type pickedNames struct {
	accounts, users map[string]bool
	associations    map[member]bool
}

func (d *draft) picked(r request) pickedNames {
	p := pickedNames{map[string]bool{}, map[string]bool{}, map[member]bool{}}
	lines, _ := d.listing(r)
	for _, l := range lines {
		m := member{l.association.GetUser(), l.account.GetName(), l.association.GetPartition()}
		p.accounts[m.account], p.users[m.user], p.associations[m] = true, true, true
	}
	return p
}

func (p pickedNames) lacks(a slurmjson.AssociationName) bool {
	return !p.associations[member{a.User, a.Account, a.Partition}]
}
