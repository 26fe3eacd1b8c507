package sched

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

// Admit returns why a job could never run in any of its partitions, or nil. Nodes
// that are busy, drained or down count like any others. The spec must have its partitions filled in.
func Admit(view *fsm.State, spec *rpc.JobSpec, owner *rpc.User, now int64) *rpc.Failure {
	return Readmit(view, spec, nil, owner, now)
}

// Readmit is Admit for a job that has been admitted before, with other resources or the same. A node that
// it excluded then, or a feature that it could do without, need not exist any more.
func Readmit(view *fsm.State, spec *rpc.JobSpec, before *rpc.Resources, owner *rpc.User, now int64) *rpc.Failure {
	var first *rpc.Failure
	for _, partition := range spec.Partitions {
		failure := admitTo(view, partition, fsm.SpecIn(spec, partition), before, owner, now)
		if failure == nil {
			return nil
		}
		first = cmp.Or(first, failure)
	}
	if first == nil {
		return nil
	}
	if first == tooFewNodes {
		d, _ := demandOutsidePass(view, owner, fsm.SpecIn(spec, spec.Partitions[0]), spec.Partitions[0])
		first = d.whyRefused()
	}
	return first.Problem.Refuse(first.Field, "%s", first.Message) // A copy, since the shape's own failure is shared.
}

func admitTo(view *fsm.State, partition string, spec *rpc.JobSpec, before *rpc.Resources, owner *rpc.User, now int64) *rpc.Failure {
	d, o := demandOutsidePass(view, owner, spec, partition)
	sameNames := d.resources.ExcludedNodes == before.GetExcludedNodes() && d.resources.Constraint == before.GetConstraint() &&
		d.resources.PreferredFeatures == before.GetPreferredFeatures() && d.resources.BatchFeatures == before.GetBatchFeatures()
	if d.unknownName != nil && !sameNames {
		return d.unknownName
	}
	if failure := d.checkReservation(view, owner, spec.Account); failure != nil {
		return failure
	}
	if d.refusal != nil {
		return d.refusal
	}
	if failure := d.checkSpares(); failure != nil {
		return failure
	}
	if failure := d.checkTime(max(now, fsm.Nanos(spec.BeginTime))); failure != nil {
		return failure
	}
	if failure := d.checkLimits(o, now); failure != nil {
		return failure
	}
	return d.checkRules(d.site.sizeCheck(owner, spec, partition, now))
}

// demandOutsidePass returns a job's demand and owner in one partition. The spec is as it holds there.
func demandOutsidePass(view *fsm.State, user *rpc.User, spec *rpc.JobSpec, partition string) (*demand, *owner) {
	s := siteOf(view.Layout())
	o := s.ownerCache.owner(view, user, spec.Account, spec.Qos, partition)
	return s.newDemand(view, s.sourceFor(&o, sourceOf(partition, spec.Resources).with(s.spareUseOf(&o)))), &o
}

const reservationField = "spec.resources.reservation"

func (d *demand) checkReservation(view *fsm.State, owner *rpc.User, account string) *rpc.Failure {
	const problem = rpc.Problem_PROBLEM_INVALID_RESERVATION
	name := d.resources.Reservation
	missing := name != "" && d.reservation == nil
	switch {
	case !missing && admits(view, d.reservation, owner, account):
		return nil
	case slices.Contains(view.Config().GetPrivateData(), rpc.PrivateData_PRIVATE_DATA_RESERVATIONS):
		return problem.Refuse(reservationField, "there is no reservation %.80q that user %s may use in account %s", name, owner.GetName(), cmp.Or(account, accounts.RootAccount))
	case missing:
		return problem.Refuse(reservationField, "there is no reservation %.80q", name)
	case accounts.AdmitsUser(d.reservation, owner):
		return problem.Refuse(reservationField, "account %s may not use reservation %s", cmp.Or(account, accounts.RootAccount), name)
	default:
		return problem.Refuse(reservationField, "user %s may not use reservation %s", owner.GetName(), name)
	}
}

// checkLimits refuses a job that would exceed a limit even if nothing else ran, or had run. Of an account's grants, it takes
// the largest that has not ended.
func (d *demand) checkLimits(o *owner, now int64) *rpc.Failure {
	atBest := *o
	atBest.limits = slices.Clone(o.limits)
	for i, limit := range o.limits {
		if limit.Allocation == nil || limit.Allocation.Grants == nil {
			continue
		}
		var largest *rpc.Grant
		for _, grant := range accounts.Unexpired(limit.Allocation.Grants, now) {
			if largest == nil || grant.Hours > largest.Hours {
				largest = grant
			}
		}
		atBest.limits[i] = limit.Under(largest)
	}
	over := atBest.leastViolation(d, nothingUsed)
	if over == nil {
		return nil
	}
	why := over.describe(d.shape)
	if a := over.Allocation; a != nil && a.Grants != nil && a.Grant == nil {
		last := a.Grants[len(a.Grants)-1]
		why += fmt.Sprintf("; its last, %s, ended at %s", last.Name, utc(fsm.Nanos(last.EndTime)))
	}
	return rpc.Problem_PROBLEM_OVER_LIMIT.Refuse("spec.resources", "%s", why)
}

// checkTime refuses a job that would end too late even if it started as soon as it may.
func (d *demand) checkTime(from int64) *rpc.Failure {
	d = d.firstOccurrence(from)
	from = max(from, d.opens)
	if _, _, ok := d.span(from); ok {
		return nil
	}
	needs := "time to run"
	if !d.elastic {
		needs = duration(d.shortest)
	}
	left := duration(max(0, d.closes-from))
	if d.reservation != nil && d.closes != d.figures.Deadline {
		return rpc.Problem_PROBLEM_INVALID_RESERVATION.Refuse(reservationField,
			"the job needs %s, and reservation %s leaves it %s", needs, d.reservation.Name, left)
	}
	return rpc.Problem_PROBLEM_INVALID_TIME_LIMIT.Refuse("spec.resources.deadline",
		"the job needs %s, and its deadline, %s, leaves it %s", needs, utc(d.closes), left)
}

// whyNever says why the job cannot run on the offers that its partition makes when it is empty.
func (s *shape) whyNever(offers []offer) *rpc.Failure {
	const field, never = "spec.resources", rpc.Problem_PROBLEM_UNSATISFIABLE
	name, sum := s.partition.Name, sumOffers(offers)
	var cpus int64
	var unfit findingCounts
	for _, machine := range s.partition.Machines {
		cpus += s.site.nodes[machine.Index].CPUs
		if found, is := s.unfit(int32(machine.Index)); is && s.rulesOut(int32(machine.Index)) != notNamed {
			unfit.add(int32(machine.Index), found)
		}
	}
	switch nodes := len(s.partition.Machines); {
	case s.minNodes > int64(nodes):
		return rpc.Problem_PROBLEM_TOO_MANY_NODES.Refuse(field, "the job needs %s, and partition %s has %d", count(s.minNodes, "node"), name, nodes)
	case len(offers) > 0 && int64(s.totals.Cpus) > cpus:
		return rpc.Problem_PROBLEM_TOO_MANY_CPUS.Refuse(field, "the job needs %s, and partition %s has %d", count(s.totals.Cpus, "CPU"), name, cpus)
	}
	clauses := unfit.clauses(s.site)
	if sum.required == s.required && len(offers) > 0 {
		clauses = append(clauses, s.shortfall(offers, s.lastingSwitchLimit()))
	}
	return never.Refuse(field, "the job needs %s, but in partition %s %s", s.wants(), name, strings.Join(clauses, "; "))
}

// shortfall says why offers, which include the required nodes, do not suffice.
func (s *shape) shortfall(offers []offer, switches int) string {
	if text := s.termsShortfall(offers, switches); text != "" {
		return text
	}
	if s.terms != nil { // It would not fit without them either.
		without := *s
		without.terms = nil
		return without.shortfall(offers, switches)
	}
	if text := s.blockShortfall(offers, switches); text != "" {
		return text
	}
	sortOffers(offers)
	if s.choose(offers) == nil || !s.site.network.hasSwitches() {
		largest := slices.SortedFunc(slices.Values(offers), func(a, b offer) int { return int(cmp.Or(b.gpus-a.gpus, b.tasks-a.tasks)) })
		if int64(len(offers)) > s.maxNodes {
			return fmt.Sprintf("the best %s", s.capacity(sumOffers(largest[:s.maxNodes])))
		}
		return "only " + s.capacity(sumOffers(offers))
	}
	if switches > 0 && s.suffice(offers, 0) {
		return fmt.Sprintf("no %s enough of the nodes that fit", agree(switches, "leaf switch has", fmt.Sprint(switches, " leaf switches have")))
	}
	sums := map[int32]tally{}
	largest := offers[0].node
	for _, o := range offers {
		fabric := s.site.network.fabricOf(o.node)
		sums[fabric] = sums[fabric].plus(o.tally())
		if sums[fabric].tasks > sums[s.site.network.fabricOf(largest)].tasks {
			largest = o.node
		}
	}
	sum := sums[s.site.network.fabricOf(largest)]
	if s.required > 1 && sum.required < s.required {
		return "the nodes that it names are in different fabrics, and a job must lie within one"
	}
	return fmt.Sprintf("a job must lie within one fabric, and in the largest, %s, only %s", s.site.fabricName(largest), s.capacity(sum))
}

// capacity says what some offers add up to, such as "2 nodes fit, with room for 16 tasks".
func (s *shape) capacity(sum tally) string {
	text := count(sum.nodes, "node") + agree(int(sum.nodes), " fits", " fit")
	var room []string
	if s.tasks > 0 {
		room = append(room, count(sum.tasks, "task"))
	}
	if s.gpus > 0 {
		room = append(room, count(sum.gpus, s.gpuNoun()))
	}
	if len(room) > 0 {
		text += ", with room for " + listed(room)
	}
	return text
}
