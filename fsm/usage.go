package fsm

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/quorate/quorate/rpc"
)

// A Charge holds its usage at one time and the rate at which running jobs add to it, so its usage at
// any later time follows without a command. An attempt changes the rate when it starts and when it is
// concluded, each of which happens once.

const (
	// chargeLife is the number of half-lives after which idle usage is dropped.
	chargeLife = 24
	// orphanHalfLife is that of usage in a tree which the configuration no longer has.
	orphanHalfLife = int64(7 * 24 * time.Hour)
	// Standings are retaken once they are this old for each entity, but at least once a minute. Ranking
	// an entity takes about a microsecond, so it costs the scheduler next to nothing at any size.
	standingsAgeEach, maxStandingsAge = int64(5 * time.Millisecond), int64(time.Minute)
)

func halfLife(config *rpc.Config, tree string) int64 {
	for _, t := range config.GetFairshare() {
		if t.Name == tree {
			return Span(t.HalfLife)
		}
	}
	return orphanHalfLife
}

func (c *Charge) key() string {
	return strings.Join([]string{c.Tree, c.Account, c.Group, c.Partition, c.Qos, c.User}, "\x00")
}

func (c *Charge) usageAt(now, halfLife int64) uint64 {
	return saturatingAdd(scale(c.Usage, remaining(now-c.Time, halfLife)), accrued(c.Rate, now-c.Time, halfLife))
}

// advanced returns a copy of the charge that is up to date.
func (c *Charge) advanced(now, halfLife int64) *Charge {
	later := edit(c)
	later.Usage, later.Time = c.usageAt(now, halfLife), max(now, c.Time)
	return later
}

// chargeOf returns a copy of the charge that a job's live attempt adds to, up to date.
func (t *txn) chargeOf(job *Job) *Charge {
	charge := &Charge{
		Tree: job.Run.Tree, Account: job.Spec.Account, Group: job.Owner.Group.GetName(),
		Partition: job.LastAttempt().Partition, Qos: job.Spec.Qos, User: job.Owner.Name,
	}
	if stored := lookup(&t.charges, charge.key()); stored != nil {
		charge = stored
	}
	return charge.advanced(t.now, halfLife(t.Config(), charge.Tree))
}

func (t *txn) startCharging(job *Job) {
	charge := t.chargeOf(job)
	charge.Rate += job.LastAttempt().BillingThousandths
	t.saveCharge(charge, halfLife(t.Config(), charge.Tree))
}

// stopCharging ends the charge for a concluded attempt. It takes back what has accrued since the
// script ended, which may have been long before a leader heard of it, or all that has accrued if a
// node was at fault.
func (t *txn) stopCharging(job *Job) {
	attempt, charge := job.LastAttempt(), t.chargeOf(job)
	since, life := Nanos(attempt.EndTime), halfLife(t.Config(), charge.Tree)
	if attempt.FailedNode != "" {
		since = Nanos(attempt.StartTime)
	}
	charge.Rate -= attempt.BillingThousandths
	charge.Usage -= min(charge.Usage, accrued(attempt.BillingThousandths, charge.Time-since, life))
	t.saveCharge(charge, life)
}

// settleCharges brings up to date the usage in trees whose half-life a new configuration changes.
func (t *txn) settleCharges(config *rpc.Config) {
	for _, charge := range slices.Collect(values(&t.charges)) {
		if old, updated := halfLife(t.Config(), charge.Tree), halfLife(config, charge.Tree); old != updated {
			t.saveCharge(charge.advanced(t.now, old), updated)
		}
	}
}

func (t *txn) saveCharge(charge *Charge, halfLife int64) {
	if charge.Expires = 0; charge.Rate == 0 {
		charge.Expires = charge.Time + chargeLife*min(halfLife, (Never-charge.Time)/chargeLife)
	}
	t.storeCharge(charge)
}

func (s *State) storeCharge(charge *Charge) {
	key := charge.key()
	old, _ := s.charges.Set(key, charge)
	reindex(&s.chargeAges, old, charge, func(c *Charge) (timer, bool) { return timer{at: c.GetExpires(), name: key}, c.GetExpires() != 0 })
}

func (s *State) forgetCharge(age timer) {
	s.charges.Delete(age.name)
	s.chargeAges.set(age, false)
}

// Sample is all that fairshare ranks by, frozen at one time. Nothing that Apply does depends on it.
type Sample struct {
	Time     int64
	Config   *rpc.Config
	Accounts *Catalog

	charges btree.Map[string, *Charge]
}

// UsageSample returns recent standings: at most a minute older than the last command, and far less in a
// small cluster. States share them until they are retaken, so their address can key a cache.
func (s *State) UsageSample() *Sample { return s.standings }

// UsageSampleDue returns when a command should come, if only a Tick, so that jobs do not wait by stale
// standings while others add to their usage. It is Never unless jobs both wait and run.
func (s *State) UsageSampleDue() int64 {
	if s.groups.Len() == 0 || s.running.len() == 0 {
		return Never
	}
	return s.standings.Time + maxStandingsAge
}

// UsageAt returns the standings at a time no earlier than the last command. Unless nothing more is
// applied to s, they are good only until the next command.
func (s *State) UsageAt(now int64) *Sample {
	return &Sample{Time: now, Config: s.Config(), Accounts: s.catalog, charges: s.charges}
}

// Usage yields each charge in a tree with its usage, in milliseconds times billing.
func (st *Sample) Usage(tree string) iter.Seq2[*Charge, uint64] {
	life := halfLife(st.Config, tree)
	return func(yield func(*Charge, uint64) bool) {
		st.charges.Ascend(tree+"\x00", func(_ string, charge *Charge) bool {
			return charge.Tree == tree && yield(charge, charge.usageAt(st.Time, life))
		})
	}
}

func (s *State) refreshStandings(now int64) {
	entities := int64(s.charges.Len() + len(s.catalog.All.Associations))
	if age := now - s.standings.Time; age < 0 || age >= min(entities*standingsAgeEach, maxStandingsAge) || s.standings.Config != s.Config() {
		s.takeStandings(now)
	}
}

func (s *State) takeStandings(now int64) {
	s.standings = s.UsageAt(now)
	isolate(&s.charges)
}

func (s *State) lastChargeTime() (last int64) {
	for charge := range values(&s.charges) {
		last = max(last, charge.Time)
	}
	return last
}
