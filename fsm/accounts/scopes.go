package accounts

import (
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// Scope names a set of jobs that a quota can apply to. Its first letter is its kind.
type Scope string

const (
	accountKind     = "a"
	associationKind = "u"
	overlapKind     = "m"
	qosKind         = "q"
	grantKind       = "g"
)

// accountScope includes the accounts below this one.
func accountScope(account string) Scope         { return Scope(accountKind + account) }
func qosScope(qos string) Scope                 { return Scope(qosKind + qos) }
func qosAccountScope(qos, account string) Scope { return Scope("s" + qos + "\x00" + account) }

// associationScope goes by the user's name, as an association does.
func associationScope(account, user string) Scope {
	return Scope(associationKind + account + "\x00" + user)
}

// partScope is the part of an associationScope that runs under the association for one partition, or for none. Jobs
// count in it only if the user has an association for some partition.
func partScope(account, user, partition string) Scope {
	return Scope("v" + account + "\x00" + user + "\x00" + partition)
}

// GrantScope is the running jobs that started under a grant.
func GrantScope(id string) Scope { return Scope(grantKind + id) }

// overlapScope is the waiting jobs that count in the associations of all of these accounts. No quota is on it.
// It tells [Counters.RecountAccounts] which jobs it would otherwise count twice.
func overlapScope(accounts []string) Scope {
	return Scope(overlapKind + strings.Join(accounts, "\x00"))
}

// Subject is all that decides which limits apply to a job.
type Subject struct {
	Owner        *rpc.User
	Account, QOS string
	// Partition is set only if the owner has an association for it.
	Partition string
	// PartitionQOS is the partition's quality of service, unless that is QOS.
	PartitionQOS string
}

// Subject returns the subject of a job in a partition that has a quality of service, or none.
func (c *Catalog) Subject(owner *rpc.User, account, qos, partition, partitionQos string) Subject {
	s := Subject{Owner: owner, Account: account, QOS: qos}
	s.Partition = c.AssociationIn(owner.GetName(), account, partition).GetPartition()
	if partitionQos != qos {
		s.PartitionQOS = partitionQos
	}
	return s
}

func (s Subject) uid() string { return strconv.FormatUint(uint64(s.Owner.GetUid()), 10) }

func (s Subject) userQosScope(qos string) Scope { return uidQosScope(qos, s.uid()) }

func uidQosScope(qos, uid string) Scope { return Scope("R" + qos + "\x00" + uid) }

// UserScopes are the scopes of the quotas on one user.
type UserScopes struct{ All, InAccount, UnderQOS Scope }

// UserScopes goes by uid, so a user's jobs count together whatever name each was submitted under.
func (s Subject) UserScopes() UserScopes {
	return UserScopes{Scope("O" + s.uid()), Scope("U" + s.Account + "\x00" + s.uid()), s.userQosScope(s.QOS)}
}

// Scopes returns the scopes that a job of one subject counts in. The caller must not change them.
func (c *Catalog) Scopes(s Subject) []Scope {
	if last := c.lastScopes.Load(); last != nil && last.Subject == s {
		return last.scopes
	}
	byUID, byName := s.UserScopes(), s.UserScopesV1()
	scopes := []Scope{
		byUID.All, byUID.InAccount, byUID.UnderQOS, byName.All, byName.UnderQOS,
		associationScope(s.Account, s.Owner.Name), qosScope(s.QOS), qosAccountScope(s.QOS, s.Account),
	}
	if s.PartitionQOS != "" {
		scopes = append(scopes, s.userQosScope(s.PartitionQOS), qosScope(s.PartitionQOS), qosAccountScope(s.PartitionQOS, s.Account))
	}
	if c.dividesByPartition(s.Owner.Name, s.Account) {
		scopes = append(scopes, partScope(s.Account, s.Owner.Name, s.Partition))
	}
	for name := range c.Lineage(s.Account) {
		scopes = append(scopes, accountScope(name))
	}
	c.lastScopes.Store(&subjectScopes{s, scopes})
	return scopes
}

type subjectScopes struct {
	Subject
	scopes []Scope
}

// ScopesOfAny returns the scopes of a waiting job that may start as any of several subjects. It counts in the
// scopes of them all, but only once in each.
func (c *Catalog) ScopesOfAny(subjects []Subject) []Scope {
	if subjects = slices.Compact(subjects); len(subjects) == 1 {
		return c.Scopes(subjects[0])
	}
	var scopes []Scope
	var accounts []string
	for _, subject := range subjects {
		scopes = append(scopes, c.Scopes(subject)...)
		accounts = append(accounts, subject.Account)
	}
	slices.Sort(accounts)
	scopes = append(scopes, overlapScope(slices.Compact(accounts)))
	slices.Sort(scopes)
	return slices.Compact(scopes)
}
