package slurmjson

import (
	"maps"
	"slices"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// Extras says which lists of an account or a user are filled. Slurm leaves them empty unless they are asked for.
type Extras struct{ Associations, Coordinators bool }

// AccountsResponse lists accounts.
type AccountsResponse struct {
	Accounts []Account `json:"accounts"`
	Envelope
}

// Account is a project or a department.
type Account struct {
	Associations []AssociationName `json:"associations"`
	Coordinators []Coordinator     `json:"coordinators"`
	Description  string            `json:"description"`
	Name         string            `json:"name"`
	Organization string            `json:"organization"`
	Flags        []string          `json:"flags"`
}

// Coordinator names a user who coordinates an account, or an account that a user coordinates.
type Coordinator struct {
	Name   string `json:"name"`
	Direct bool   `json:"direct"` // rather than by way of an account above
}

// Accounts returns the accounts in order of name.
func (e *Encoder) Accounts(all *rpc.Accounts, with Extras) *AccountsResponse {
	members := map[string][]AssociationName{}
	for _, association := range all.GetAssociations() {
		members[association.Account] = append(members[association.Account], e.associationName(association))
	}
	coordinators := coordinatorsByAccount(all)
	return &AccountsResponse{Envelope: e.Envelope, Accounts: view.Each(all.GetAccounts(), func(from *rpc.Account) Account {
		account := Account{Name: from.Name, Description: from.Description, Organization: from.Organization}
		if with.Associations {
			account.Associations = slices.Insert(members[from.Name], 0, e.associationName(&rpc.Association{Account: from.Name}))
		}
		if with.Coordinators {
			account.Coordinators = coordinators(from)
		}
		return account
	})}
}

// coordinatorsByAccount returns a function that lists an account's own coordinators, and then those of the accounts above it.
func coordinatorsByAccount(all *rpc.Accounts) func(*rpc.Account) []Coordinator {
	byName := map[string]*rpc.Account{}
	for _, account := range all.GetAccounts() {
		byName[account.Name] = account
	}
	return func(account *rpc.Account) (coordinators []Coordinator) {
		listed := map[string]bool{}
		for above := account; above != nil; above = byName[above.Parent] {
			for _, user := range above.Coordinators {
				if !listed[user] {
					listed[user], coordinators = true, append(coordinators, Coordinator{user, above == account})
				}
			}
		}
		return coordinators
	}
}

// UsersResponse lists users.
type UsersResponse struct {
	Users []User `json:"users"`
	Envelope
}

// User is somebody who has an association or a role.
type User struct {
	AdministratorLevel []string          `json:"administrator_level"`
	Associations       []AssociationName `json:"associations"`
	Coordinators       []Coordinator     `json:"coordinators"`
	Default            struct {
		QOS     int32  `json:"qos" since:"44"`
		Account string `json:"account"`
		WCKey   string `json:"wckey"`
	} `json:"default"`
	Flags   []string   `json:"flags"`
	Name    string     `json:"name"`
	OldName string     `json:"old_name"`
	WCKeys  []struct{} `json:"wckeys"`
}

// Users returns the users who have an association, an AdminLevel or an account to coordinate, in order of name.
func (e *Encoder) Users(all *rpc.Accounts, with Extras) *UsersResponse {
	users, levels := map[string]*User{}, map[string]rpc.AdminLevel{}
	named := func(name string) *User {
		if users[name] == nil {
			users[name] = &User{Name: name, AdministratorLevel: []string{view.LevelName(e.Config, name, levels[name])}}
		}
		return users[name]
	}
	for _, level := range all.GetUserLevels() {
		levels[level.User] = level.Level
		named(level.User)
	}
	for _, association := range all.GetAssociations() {
		user := named(association.User)
		if association.Default {
			user.Default.Account = association.Account
		}
		if with.Associations {
			user.Associations = append(user.Associations, e.associationName(association))
		}
	}
	coordinators := coordinatorsByAccount(all)
	for _, account := range all.GetAccounts() {
		for _, coordinator := range coordinators(account) {
			user := named(coordinator.Name)
			if with.Coordinators {
				user.Coordinators = append(user.Coordinators, Coordinator{account.Name, coordinator.Direct})
			}
		}
	}
	names := slices.Sorted(maps.Keys(users))
	return &UsersResponse{Envelope: e.Envelope, Users: view.Each(names, func(name string) User { return *users[name] })}
}
