package members

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/replica"
)

const (
	notReady = rpc.Problem_PROBLEM_CLUSTER_NOT_READY
	// successionWait bounds the wait for a successor to be heard from, beyond the time of an election.
	successionWait = 2 * time.Second
	// maxMembers is the size past which a group only gets slower.
	maxMembers = 9
)

// The methods here are for a controller that leads.

// poll is the members' reports at one moment, and the leader's progress to compare them with.
type poll struct {
	mostTrailing uint64 // how many of the leader's entries a member may lack
	reports      []Report
	leader       replica.Progress
	past         fsm.History
}

func (g *Group) poll(ctx context.Context) poll {
	leader := g.replica.Progress()
	view, _ := g.replica.State()
	return poll{leader: leader, mostTrailing: g.mostTrailing(), past: view.History(), reports: g.Survey(ctx)}
}

func (p poll) find(name string) (Report, error) {
	var names []string
	for _, report := range p.reports {
		if report.Name == name {
			return report, nil
		}
		names = append(names, report.Name)
	}
	return Report{}, rpc.Problem_PROBLEM_INVALID_VALUE.Refuse("name", "there is no controller %.80q; there are %s", name, strings.Join(names, ", ")).Err()
}

// checkWithout returns a refusal if the other members would have no quorum without this one. With forGood the member is
// to be removed, and so no longer counts towards the size of the quorum.
func (p poll) checkWithout(member Report, forGood bool) error {
	var voters, fit int
	var unfit []string
	for _, report := range p.reports {
		switch {
		case !report.Voter, report.ID == member.ID && forGood:
			continue
		case report.ID == member.ID:
		case report.keepsUp(p):
			fit++
		default:
			unfit = append(unfit, report.Name)
		}
		voters++
	}
	if 2*fit > voters {
		return nil
	}
	why := "there are too few"
	if len(unfit) > 0 {
		why = strings.Join(unfit, " and ") + " cannot be reached or has not caught up"
	}
	return notReady.Refuse("", "without %s the cluster would lose its quorum: %d of %d voting controllers would be left, since %s", member.Name, fit, voters, why).Err()
}

// Member returns the member of this name, if there is one.
func (g *Group) Member(name string) (replica.Member, bool) {
	members := g.replica.Members()
	at := slices.IndexFunc(members, func(member replica.Member) bool { return member.Name == name })
	if at < 0 {
		return replica.Member{}, false
	}
	return members[at], true
}

// CheckPause refuses to have a member stop for a moment if the quorum depends on it. It allows that for the only
// member of a group, which could otherwise never be restarted.
func (g *Group) CheckPause(ctx context.Context, name string) error {
	p := g.poll(ctx)
	member, err := p.find(name)
	if err != nil || len(p.reports) == 1 {
		return err
	}
	return p.checkWithout(member, false)
}

// Remove takes a member out of the group, having called prepare. To remove itself, the leader hands
// over and fails with UNAVAILABLE, so that the caller asks its successor.
func (g *Group) Remove(ctx context.Context, name string, prepare func() error) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	p := g.poll(ctx)
	member, err := p.find(name)
	if err != nil {
		return err
	}
	if err := p.checkWithout(member, true); err != nil {
		return err
	}
	if member.ID == g.replica.ID() {
		if _, err := g.handOver(ctx, p, ""); err != nil {
			return err
		}
		return status.Error(codes.Unavailable, "this controller has handed over, to be removed")
	}
	if err := prepare(); err != nil {
		return err
	}
	g.log.Info("removing a controller", "name", name)
	return g.replica.Remove(member.Member)
}

// Admit adds a member without a vote, having called prepare, and returns its id. An existing member of the same
// name that does not answer is removed first, if replace is set or if it never got a vote.
func (g *Group) Admit(ctx context.Context, name, address string, replace bool, prepare func(replaces bool) error) (string, error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	p := g.poll(ctx)
	for _, other := range p.reports {
		if other.Name != name && other.Address == address {
			return "", notReady.Refuse("address", "controller %s has the address %s", other.Name, address).Err()
		}
	}
	old, unknown := p.find(name)
	switch {
	case unknown != nil && len(p.reports) >= maxMembers:
		return "", notReady.Refuse("", "a cluster has at most %d controllers", maxMembers).Err()
	case unknown != nil:
	case old.DescribeResponse != nil:
		return "", notReady.Refuse("name", "controller %s is running; stop it first, or join under another name", name).Err()
	case old.Voter && !replace:
		return "", notReady.Refuse("name", "there is a controller %s already; if it has lost its disk, join with --replace", name).Err()
	default:
		if err := p.checkWithout(old, true); err != nil {
			return "", err
		}
	}
	if err := prepare(unknown == nil); err != nil {
		return "", err
	}
	if unknown == nil {
		if err := g.replica.Remove(old.Member); err != nil {
			return "", err
		}
	}
	g.log.Info("adding a controller", "name", name, "address", address)
	return g.replica.Add(name, address)
}

// HandOver makes the named member the leader, or with "" the one that is furthest on, having called
// prepare. It returns the name of whichever then leads.
func (g *Group) HandOver(ctx context.Context, name string, prepare func() error) (string, error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	p := g.poll(ctx)
	if _, err := g.successor(p, name); err != nil {
		return "", err
	}
	if err := prepare(); err != nil {
		return "", err
	}
	return g.handOver(ctx, p, name)
}

// StepDown hands over if this controller leads and another can, so that its stopping costs no election.
func (g *Group) StepDown(ctx context.Context) {
	if leadership, _ := g.replica.Leadership(); leadership.Term == nil || len(g.replica.Members()) == 1 {
		return
	}
	if _, err := g.HandOver(ctx, "", func() error { return nil }); err != nil {
		g.log.Warn("stopping without a successor", "cause", status.Convert(err).Message())
	}
}

func (g *Group) successor(p poll, name string) (Report, error) {
	if name != "" {
		member, err := p.find(name)
		if err == nil && !member.canLead(p) {
			err = notReady.Refuse("name", "controller %s cannot lead: it cannot be reached, is stalled, or has not caught up with the log or the history", name).Err()
		}
		return member, err
	}
	fit := slices.DeleteFunc(slices.Clone(p.reports), func(r Report) bool { return r.ID == g.replica.ID() || !r.canLead(p) })
	if len(fit) == 0 {
		return Report{}, notReady.Refuse("", "no other controller can be reached and has caught up").Err()
	}
	return slices.MaxFunc(fit, func(a, b Report) int { return cmp.Compare(a.LastIndex, b.LastIndex) }), nil
}

func (g *Group) handOver(ctx context.Context, p poll, name string) (string, error) {
	successor, err := g.successor(p, name)
	if err != nil {
		return "", err
	}
	g.log.Info("handing over", "to", successor.Name)
	if err := g.replica.HandOver(successor.Member); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, successionWait+g.replica.ElectionTime())
	defer cancel()
	for leadership, changed := g.replica.Leadership(); !leadership.Following; leadership, changed = g.replica.Leadership() {
		select {
		case <-changed:
		case <-ctx.Done():
			return "", status.Error(codes.Unavailable, "no other controller has taken over")
		}
	}
	return g.replica.Progress().Leader, nil
}
