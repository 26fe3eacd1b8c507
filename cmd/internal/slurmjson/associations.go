package slurmjson

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// AssociationsResponse lists associations.
type AssociationsResponse struct {
	Associations []Association `json:"associations"`
	Envelope
}

// Association is the terms of an account, or of a user in one. It has the limits that it inherits as well as its own.
type Association struct {
	Accounting []struct{} `json:"accounting"`
	AssociationName
	Comment string `json:"comment"`
	Default struct {
		QOS string `json:"qos"`
	} `json:"default"`
	Flags     []string          `json:"flags"`
	Max       AssociationLimits `json:"max"`
	IsDefault bool              `json:"is_default"`
	Lineage   string            `json:"lineage"`
	Min       struct {
		PriorityThreshold Number `json:"priority_threshold"`
	} `json:"min"`
	ParentAccount string   `json:"parent_account"` // empty for a user
	Priority      Number   `json:"priority"`
	QOS           []string `json:"qos"`
	SharesRaw     int32    `json:"shares_raw"`
}

// AssociationName names an association.
type AssociationName struct {
	Account   string `json:"account"`
	Cluster   string `json:"cluster"`
	Partition string `json:"partition"`
	User      string `json:"user"`
	ID        int32  `json:"id"`
}

// AssociationLimits is the limits of an association. The comments give their names in sacctmgr.
type AssociationLimits struct {
	Jobs struct {
		Per struct {
			Count     Number `json:"count"` // GrpJobs
			Accruing  Number `json:"accruing"`
			Submitted Number `json:"submitted"`  // GrpSubmit
			WallClock Number `json:"wall_clock"` // MaxWall
		} `json:"per"`
		Active   Number `json:"active"` // MaxJobs
		Accruing Number `json:"accruing"`
		Total    Number `json:"total"` // MaxSubmit
	} `json:"jobs"`
	Tres struct {
		Total []Tres `json:"total"` // GrpTRES
		Group struct {
			Minutes []Tres `json:"minutes"` // GrpTRESMins
			Active  []Tres `json:"active"`  // GrpTRESRunMins
		} `json:"group"`
		Minutes struct {
			Total []Tres     `json:"total"`
			Per   TresPerJob `json:"per"` // MaxTRESMins
		} `json:"minutes"`
		Per struct {
			Job  []Tres `json:"job"`
			Node []Tres `json:"node"`
		} `json:"per"`
	} `json:"tres"`
	Per struct {
		Account struct {
			WallClock Number `json:"wall_clock"`
		} `json:"account"`
	} `json:"per"`
}

// Associations returns the tree from the top down: an account, its users, and then the accounts below it. An account whose parent
// is hidden from the caller counts as a top.
func (e *Encoder) Associations(ids TresIDs, all *rpc.Accounts) *AssociationsResponse {
	visible, below, members := map[string]bool{}, map[string][]*rpc.Account{}, map[string][]*rpc.Association{}
	for _, account := range all.GetAccounts() {
		visible[account.Name], below[account.Parent] = true, append(below[account.Parent], account)
	}
	for _, association := range all.GetAssociations() {
		members[association.Account] = append(members[association.Account], association)
	}
	response := &AssociationsResponse{Envelope: e.Envelope}
	var walk func(account *rpc.Account, above *rpc.Terms, lineage string)
	walk = func(account *rpc.Account, above *rpc.Terms, lineage string) {
		terms := inheritTerms(account.Terms, above)
		own := association(ids, e.associationName(&rpc.Association{Account: account.Name}), terms)
		own.ParentAccount, own.Lineage = account.Parent, lineage
		response.Associations = append(response.Associations, own)
		for _, member := range members[account.Name] {
			a := association(ids, e.associationName(member), inheritTerms(member.Terms, terms))
			a.IsDefault, a.Lineage = member.Default, lineage+"0-"+member.User+"/"
			if member.Partition != "" {
				a.Lineage += member.Partition + "/"
			}
			response.Associations = append(response.Associations, a)
		}
		for _, child := range below[account.Name] {
			walk(child, terms, lineage+child.Name+"/")
		}
	}
	for _, account := range all.GetAccounts() {
		if account.Parent == "" {
			walk(account, nil, "/")
		} else if !visible[account.Parent] {
			walk(account, nil, "/"+account.Name+"/")
		}
	}
	return response
}

func (e *Encoder) associationName(a *rpc.Association) AssociationName {
	return AssociationName{
		Account: a.Account, Cluster: e.Config.GetName(), Partition: a.Partition, User: a.User, ID: associationID(a.Account, a.User, a.Partition),
	}
}

// inheritTerms returns a copy of some terms, in which what is unset is that of the terms above, but for the shares and the group quota.
func inheritTerms(own, above *rpc.Terms) *rpc.Terms {
	t := proto.CloneOf(cmp.Or(own, new(rpc.Terms)))
	t.Group, t.PerUser, t.PerJob = orNoQuota(t.Group), orNoQuota(t.PerUser), cmp.Or(t.PerJob, new(rpc.JobCap))
	if above == nil {
		return t
	}
	t.PerUser.RunningJobs = cmp.Or(t.PerUser.RunningJobs, above.PerUser.RunningJobs)
	t.PerUser.SubmittedJobs = cmp.Or(t.PerUser.SubmittedJobs, above.PerUser.SubmittedJobs)
	t.PerJob.Inherit(above.PerJob)
	t.DefaultQos, t.Priority = cmp.Or(t.DefaultQos, above.DefaultQos), cmp.Or(t.Priority, above.Priority)
	if len(t.Qos) == 0 {
		t.Qos = slices.Clone(above.Qos)
	}
	return t
}

func association(ids TresIDs, name AssociationName, terms *rpc.Terms) Association {
	a := Association{AssociationName: name, Priority: limitOf(terms.Priority), QOS: terms.Qos, SharesRaw: 1}
	a.Default.QOS = terms.DefaultQos
	if len(a.QOS) == 0 {
		a.QOS = []string{"normal"}
	}
	if terms.SharesOfParent {
		a.SharesRaw = parentShares
	} else if terms.Shares != nil {
		a.SharesRaw = saturated(*terms.Shares)
	}

	jobs, tres := &a.Max.Jobs, &a.Max.Tres
	jobs.Per.Count, jobs.Per.Submitted = limitOf(terms.Group.RunningJobs), limitOf(terms.Group.SubmittedJobs)
	jobs.Active, jobs.Total = limitOf(terms.PerUser.RunningJobs), limitOf(terms.PerUser.SubmittedJobs)
	jobs.Per.WallClock = Minutes(terms.PerJob.WallTime.AsDuration())
	tres.Total, tres.Group.Minutes, tres.Group.Active = ids.ofQuota(terms.Group), ids.List(terms.Group.Minutes), ids.List(terms.Group.RunningMinutes)
	tres.Per.Job, tres.Per.Node, tres.Minutes.Per.Job = ids.ofCap(terms.PerJob), ids.List(terms.PerJob.PerNode), ids.List(terms.PerJob.Minutes)

	// Quorate has none of these limits.
	jobs.Per.Accruing, jobs.Accruing, a.Max.Per.Account.WallClock, a.Min.PriorityThreshold = Infinite(), Infinite(), Infinite(), Infinite()
	return a
}
