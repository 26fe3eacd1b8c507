package api

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

const (
	invalidAccount = rpc.Problem_PROBLEM_INVALID_ACCOUNT
	invalidQos     = rpc.Problem_PROBLEM_INVALID_QOS
)

// admitNew makes a submitted specification one that the log may keep, or says why not.
func (s *Server) admitNew(ctx context.Context, view *fsm.State, spec *rpc.JobSpec) error {
	c := callOf(ctx)
	if failure := cmp.Or(checkSpec(view, spec), normalizeArray(view, spec.GetArray()), c.checkNice(spec.GetNice(), 0)); failure != nil {
		return failure.Err()
	}
	if failure := s.admit(view, c.user, spec, nil); failure != nil {
		return failure.Err()
	}
	return s.recallDependencies(ctx, view, spec)
}

func (c *call) checkNice(nice, least int32) *rpc.Failure {
	if nice < least && !c.admin {
		return notPermitted.Refuse("spec.nice", "only an administrator may give a nice value below %d", least)
	}
	return nil
}

// admit applies the site's policy to a checked specification, and makes sure that some configured
// nodes could run it. A job is not new to the partitions in which it is queued already.
func (s *Server) admit(view *fsm.State, owner *rpc.User, spec *rpc.JobSpec, queuedIn []string) *rpc.Failure {
	book, namesQos := view.Book(), spec.Qos != ""
	fillInAccount(book, owner.Name, spec)
	set, failure := s.rules.of(view.Config())
	if failure != nil {
		return failure
	}
	granted, failure := set.Apply(owner, spec)
	if granted.Account && !granted.Qos && !namesQos {
		spec.Qos = book.Terms(owner.Name, spec.Account).DefaultQos
	}
	if failure == nil && len(set) > 0 {
		failure = checkSpec(view, spec)
	}
	if failure == nil && view.Config().EnforceAssociations {
		failure = checkAssociation(book, owner, spec, granted)
	}
	if failure == nil {
		failure = keepOpenPartitions(view, owner, spec, queuedIn)
	}
	if failure != nil {
		return failure
	}
	capDefaultTime(view, owner, spec)
	return sched.Admit(view, spec, owner, time.Now().UnixNano())
}

// fillInAccount gives a job its owner's default account and that one's default quality of service.
// As in Slurm, a job may name either in any letter case.
func fillInAccount(book *fsm.Book, user string, spec *rpc.JobSpec) {
	if spec.Account != "" && book.Account(spec.Account) == nil {
		spec.Account = spelling(book.Accounts.Accounts, spec.Account)
	}
	if spec.Qos != "" && book.Qos(spec.Qos) == nil {
		spec.Qos = spelling(book.Accounts.Qos, spec.Qos)
	}
	for _, association := range book.AssociationsOf(user) {
		if association.Default && spec.Account == "" {
			spec.Account = association.Account
		}
	}
	if spec.Qos == "" {
		spec.Qos = book.Terms(user, spec.Account).DefaultQos
	}
}

// spelling returns the first known name that differs from one only in letter case, or else that one.
func spelling[T named](known []T, name string) string {
	for _, item := range known {
		if strings.EqualFold(item.GetName(), name) {
			return item.GetName()
		}
	}
	return name
}

func checkAssociation(book *fsm.Book, owner *rpc.User, spec *rpc.JobSpec, granted rules.Outcome) *rpc.Failure {
	allowed := book.Terms(owner.Name, spec.Account).Qos
	switch associated := granted.Account || owner.Uid == 0 || book.Association(owner.Name, spec.Account) != nil; {
	case !associated && spec.Account == "":
		return invalidAccount.Refuse("spec.account", "user %s has no account", owner.Name)
	case !associated:
		return invalidAccount.Refuse("spec.account", "user %s is not in account %s", owner.Name, spec.Account)
	case book.Qos(spec.Qos) == nil:
		return invalidQos.Refuse("spec.qos", "there is no QOS %s", spec.Qos)
	case !granted.Qos && owner.Uid != 0 && !slices.Contains(allowed, spec.Qos):
		return invalidQos.Refuse("spec.qos", "in account %s, user %s may use only QOS %s", spec.Account, owner.Name, strings.Join(allowed, ", "))
	default:
		return nil
	}
}

// keepOpenPartitions drops the partitions that the job may not use, and refuses it if that is all.
func keepOpenPartitions(view *fsm.State, owner *rpc.User, spec *rpc.JobSpec, queuedIn []string) *rpc.Failure {
	var first *rpc.Failure
	spec.Partitions = slices.DeleteFunc(spec.Partitions, func(name string) bool {
		failure := checkAccess(view.Book(), view.Layout().Partition(name), owner, spec, !slices.Contains(queuedIn, name))
		first = cmp.Or(first, failure)
		return failure != nil
	})
	if len(spec.Partitions) == 0 {
		return first
	}
	return nil
}

func checkAccess(book *fsm.Book, p *fsm.Partition, owner *rpc.User, spec *rpc.JobSpec, isNew bool) *rpc.Failure {
	allowsGroup := func(group *rpc.Group) bool { return slices.Contains(p.AllowGroups, group.Name) }
	allowsAccount := func(account string) bool { return slices.Contains(p.AllowAccounts, account) }
	switch {
	case isNew && (p.State == rpc.PartitionState_PARTITION_STATE_DRAIN || p.State == rpc.PartitionState_PARTITION_STATE_INACTIVE):
		return rpc.Problem_PROBLEM_PARTITION_CLOSED.Refuse("spec.partitions", "partition %s takes no new jobs", p.Name)
	case len(p.AllowGroups) > 0 && owner.Uid != 0 && !slices.ContainsFunc(owner.Groups, allowsGroup):
		return notPermitted.Refuse("spec.partitions", "partition %s is only for members of %s", p.Name, strings.Join(p.AllowGroups, ", "))
	case len(p.AllowAccounts) > 0 && !slices.ContainsFunc(slices.Collect(book.Lineage(spec.Account)), allowsAccount):
		return invalidAccount.Refuse("spec.account", "partition %s is only for accounts %s", p.Name, strings.Join(p.AllowAccounts, ", "))
	case len(p.AllowQos) > 0 && !slices.Contains(p.AllowQos, spec.Qos):
		return invalidQos.Refuse("spec.qos", "partition %s is only for QOS %s", p.Name, strings.Join(p.AllowQos, ", "))
	default:
		return nil
	}
}

// capDefaultTime gives a job that names no time limit the longest that its account and quality of
// service allow, where a partition's default would be longer.
func capDefaultTime(view *fsm.State, owner *rpc.User, spec *rpc.JobSpec) {
	if spec.Resources.TimeLimit != nil {
		return
	}
	allowed, shortest, longest := int64(fsm.Never), int64(fsm.Never), int64(0)
	for _, bound := range view.Book().Bounds(owner.Name, spec.Account, spec.Qos) {
		allowed = min(allowed, cmp.Or(bound.WallTime, fsm.Never))
	}
	for _, name := range spec.Partitions {
		p := view.Layout().Partition(name)
		limit := cmp.Or(fsm.Span(p.DefaultTime), fsm.Span(p.MaxTime), fsm.Never)
		shortest, longest = min(shortest, limit), max(longest, limit)
	}
	if allowed < longest {
		spec.Resources.TimeLimit = fsm.Duration(min(allowed, shortest))
	}
}

// ruleCache holds the compiled submit rules of one configuration.
type ruleCache struct {
	mu     sync.Mutex
	config *rpc.Config
	set    rules.Set
}

func (c *ruleCache) of(config *rpc.Config) (rules.Set, *rpc.Failure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.config != config {
		set, err := rules.Compile(config.SubmitRules)
		if err != nil {
			return nil, rpc.Problem_PROBLEM_REJECTED_BY_RULE.Refuse("", "this controller cannot compile the site's submit rules: %v", err)
		}
		c.config, c.set = config, set
	}
	return c.set, nil
}
