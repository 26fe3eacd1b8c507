package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// Admission runs the site's submit rules on the least size that a job could have, but a placement may be
// larger. So every placement is put to the rules that reject jobs by their size. A rule is any expression,
// and cannot be solved for the sizes that it allows; the scheduler tries smaller placements instead.
// It gives a job more nodes to satisfy a rule only within a range that the job names, as in -N1-4.

// clockRecheck is how soon a rule that reads the clock is asked again about a placement that it rejected.
const clockRecheck = int64(time.Minute)

// siteRules is the submit rules of one layout.
type siteRules struct {
	all, onSize rules.Set
	err         error
	// tellJobsApart says that onSize may treat the jobs of one fsm.Group differently.
	tellJobsApart, readClock bool
	useConstraint            bool // some rule reads or sets a job's constraint
}

func compileRules(config *rpc.Config) *siteRules {
	r := new(siteRules)
	r.all, r.err = rules.Compile(config.GetSubmitRules())
	r.onSize = r.all.OnSize()
	r.tellJobsApart = r.onSize.Reads("name", "comment", "group", "groups", "partitions", "interactive", "array", "requeue", "work_dir")
	r.readClock = r.onSize.Reads("now")
	r.useConstraint = r.all.Reads("constraint") ||
		slices.ContainsFunc(config.GetSubmitRules(), func(rule *rpc.SubmitRule) bool { return rule.GetSet().GetConstraint() != "" })
	return r
}

// Rules returns the site's submit rules, which are compiled once for each layout.
func Rules(l *layout.Layout) (rules.Set, error) {
	r := siteOf(l).rules
	return r.all, r.err
}

// sizeCheck returns why the rules reject one job at a size, or nil.
type sizeCheck func(*rpc.Totals) *rpc.Failure

// sizeCheck returns the check of a job in one of its partitions, or nil if no rule rejects by size.
func (s *site) sizeCheck(owner *rpc.User, spec *rpc.JobSpec, partition string, now int64) sizeCheck {
	if len(s.rules.onSize) == 0 {
		return nil
	}
	job := rules.Describe(owner, fsm.SpecIn(spec, partition), partition, time.Unix(0, now))
	return func(size *rpc.Totals) *rpc.Failure { return s.rules.onSize.Rejection(job.Sized(size)) }
}

func (p *pass) sizeCheck(job *fsm.Job, d *demand) sizeCheck {
	if len(p.site.rules.onSize) == 0 {
		return nil // A listing asks for every job, so it should not make a specification in vain.
	}
	return p.site.sizeCheck(job.Owner, job.SpecForRules(), d.partition.Name, p.now)
}

// rejection returns why the rules reject a placement of a job, or nil.
func (p *pass) rejection(job *fsm.Job, pl *placement) *rpc.Failure {
	if check := p.sizeCheck(job, pl.demand); check != nil {
		return check(pl.size())
	}
	return nil
}

// narrowToRules makes a job's placement one that no rule rejects, or returns nil. It notes the sizes that
// were rejected.
func (p *pass) narrowToRules(job *fsm.Job, pl *placement, again func(*demand) *placement) *placement {
	if pl == nil {
		return nil
	}
	check := p.sizeCheck(job, pl.demand)
	if check == nil {
		return pl
	}
	allowed := func(pl *placement) bool {
		size := pl.size()
		if check(size) == nil {
			return true
		}
		p.rejected = append(p.rejected, size)
		if p.site.rules.readClock {
			p.wakeAt(p.now + clockRecheck)
		}
		return false
	}
	if allowed(pl) {
		return pl
	}
	first := pl
	if wider := pl.demand.widened(check); wider != nil {
		first = cmp.Or(again(wider), pl)
	}
	if found := shrink(first, again, allowed); found != nil {
		return found
	}
	// The search is not complete. Last come the nodes on which admission saw that the job could run.
	alone, _ := pl.demand.allowedAlone(check)
	if alone == nil {
		return nil
	}
	if last := again(alone.demand.keptTo(alone.nodes())); last != nil && allowed(last) {
		return last
	}
	return nil
}

// widened returns a copy of the demand whose range of nodes begins at the fewest that the rules allow. It
// returns nil if the job names no range, or if they allow its least size, or none within the range.
func (d *demand) widened(check sizeCheck) *demand {
	if !d.wide || d.refusal != nil || check(d.totals) == nil {
		return nil
	}
	for nodes := d.allowedNodes(int64(d.totals.Nodes) + 1); nodes <= min(d.maxNodes, int64(len(d.pool.nodes))); nodes = d.allowedNodes(nodes + 1) {
		if size := d.leastOn(nodes, d.kinds); check(size) == nil {
			wider := d.narrowable()
			wider.minNodes, wider.totals = nodes, size
			return wider
		}
	}
	return nil
}

// keptTo returns a copy of the demand that takes all of these nodes, and avoids every other.
func (d *demand) keptTo(nodes []int32) *demand {
	slices.Sort(nodes)
	kept := d.narrowable()
	kept.minNodes = int64(len(nodes))
	kept.avoided = slices.DeleteFunc(slices.Clone(d.pool.nodes), func(node int32) bool { return sortedHas(nodes, node) })
	return kept
}

// passRejected moves a cursor on from a job that could not be served, to the next that the rules allow a
// size which they denied this one. It reports whether there is such a job.
func (p *pass) passRejected(c *cursor) bool {
	if len(p.rejected) == 0 || !p.site.rules.tellJobsApart {
		return false
	}
	for p.nextJob(c) {
		check := p.sizeCheck(c.job, c.demand)
		if slices.ContainsFunc(p.rejected, func(size *rpc.Totals) bool { return check(size) == nil }) {
			return true
		}
	}
	return false
}

// measures are the respects in which one node is larger than another.
var measures = []func(*node) int64{
	func(n *node) int64 { return n.GPUs.Len() },
	func(n *node) int64 { return n.CPUs },
	func(n *node) int64 { return n.MemoryMB },
}

// shrink returns the placement if it is allowed, or else one that is, or nil. It places the job again on
// fewer nodes and, failing that, without the nodes that are the largest in some respect.
func shrink(pl *placement, again func(*demand) *placement, allowed func(*placement) bool) *placement {
	if found := onFewerNodes(pl, again, allowed); found != nil {
		return found
	}
	for _, measure := range measures {
		smaller := pl
		for range mostNarrowings {
			smaller = withoutLargest(smaller, measure, again)
			if smaller == nil {
				break
			}
			if found := onFewerNodes(smaller, again, allowed); found != nil {
				return found
			}
		}
	}
	return nil
}

// onFewerNodes returns the placement if it is allowed. Otherwise it bisects for the most nodes on which
// the job fits and is allowed.
func onFewerNodes(pl *placement, again func(*demand) *placement, allowed func(*placement) bool) (found *placement) {
	if allowed(pl) {
		return pl
	}
	for low, high := int64(pl.demand.totals.Nodes), int64(len(pl.holdings))-1; low <= high; {
		d := pl.demand.narrowable()
		d.maxNodes = (low + high) / 2
		switch trial := again(d); {
		case trial == nil:
			low = d.maxNodes + 1
		case allowed(trial):
			found, low = trial, d.maxNodes+1
		default:
			high = int64(len(trial.holdings)) - 1
		}
	}
	return found
}

// withoutLargest places a job again, on nodes that are smaller than the largest that it has now. Those
// that it names stay.
func withoutLargest(pl *placement, measure func(*node) int64, again func(*demand) *placement) *placement {
	d := pl.demand.narrowable()
	largest := int64(0)
	for _, h := range pl.holdings {
		if !sortedHas(d.named, h.node) {
			largest = max(largest, measure(&d.site.nodes[h.node]))
		}
	}
	if largest == 0 {
		return nil
	}
	d.avoided = slices.DeleteFunc(slices.Clone(d.pool.nodes), func(node int32) bool {
		return sortedHas(d.named, node) || !sortedHas(pl.demand.avoided, node) && measure(&d.site.nodes[node]) < largest
	})
	if len(d.avoided) == len(d.pool.nodes) {
		return nil
	}
	return again(d)
}

// checkRules refuses a job that the rules would reject wherever it was placed, even if nothing else ran.
func (d *demand) checkRules(check sizeCheck) *rpc.Failure {
	if check == nil {
		return nil
	}
	_, failure := d.allowedAlone(check)
	return failure
}

// allowedAlone returns a placement in an empty cluster that the rules allow, or why they allow none. It
// returns neither if the job does not fit at all.
func (d *demand) allowedAlone(check sizeCheck) (*placement, *rpc.Failure) {
	first := d.placeAlone()
	if first == nil {
		return nil, nil
	}
	allowed := func(pl *placement) bool { return check(pl.size()) == nil }
	if wider := d.widened(check); wider != nil && !allowed(first) {
		first = cmp.Or(wider.placeAlone(), first)
	}
	if pl := shrink(first, (*demand).placeAlone, allowed); pl != nil {
		return pl, nil
	}
	return nil, check(first.size())
}

// placeAlone places a job on as few nodes as it can in an empty cluster, or returns nil.
func (d *demand) placeAlone() *placement {
	offers := slices.DeleteFunc(d.emptyOffers(d.pool.nodes), func(o offer) bool { return sortedHas(d.avoided, o.node) })
	for i, o := range offers {
		offers[i].key |= field(64-min(int64(o.gpus), d.gpus), 7, 24) | field(mostCPUs-int64(o.tasks), 24, 0)
	}
	sortOffers(offers)
	chosen := d.pick(offers, search{need: d.need, choose: need.choose, switches: d.lastingSwitchLimit()})
	if chosen == nil {
		return nil
	}
	d.spread(chosen)
	pl := &placement{demand: d}
	for _, o := range chosen {
		h, ok := d.holding(o, d.site.nodes[o.node].Vector, 0)
		if !ok {
			return nil
		}
		pl.holdings = append(pl.holdings, h)
	}
	return pl
}

// lastingRejection returns why the rules, which must have changed since the job was admitted, keep it
// from ever starting in a partition, or nil. Unless it is thorough, it looks only at the least size.
func (f *Forecast) lastingRejection(job *fsm.Job, d *demand, thorough bool) *rpc.Failure {
	if !d.viable() {
		return nil
	}
	check := f.pass.sizeCheck(job, d)
	if check == nil || !thorough && check(d.totals) == nil {
		return nil
	}
	return d.checkRules(check)
}

// explainRejection says that a job would start now but for a rule.
func (f *Forecast) explainRejection(job *fsm.Job, d *demand) string {
	p := f.pass
	if len(p.site.rules.onSize) == 0 {
		return ""
	}
	pl := p.fit(d, p.open(d), p.now)
	if pl == nil {
		return ""
	}
	failure := p.rejection(job, pl)
	if failure == nil {
		return ""
	}
	t := pl.size()
	return sentence("Placed now, it would get %s, %s, %s and %s of memory, which a rule of the site rejects: %s",
		count(t.Nodes, "node"), count(t.Cpus, "CPU"), count(t.Gpus, "GPU"), size(int64(t.MemoryMb)), failure.Message)
}
