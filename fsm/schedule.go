package fsm

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// A job keeps this many attempts, or as many as had this many nodes together. One that is preempted for ever must not grow
// for ever.
const maxAttempts, maxAttemptNodes = 10_000, 100_000

// attemptsToKeep returns how many attempts a job may have once it has another, of so many nodes.
func (s *State) attemptsToKeep(job *Job, nodes int) int {
	for i, attempt := range slices.Backward(job.Attempts) {
		if nodes += len(attempt.Allocations); nodes > maxAttemptNodes && !s.AtVersion1() {
			return min(len(job.Attempts)-i, maxAttempts)
		}
	}
	return maxAttempts
}

// schedule carries out a pass's decisions, and counts those that still held. Its result lists the jobs whose
// decisions were dropped because the jobs themselves had changed.
func (t *txn) schedule(cmd *Schedule) *Result {
	if cmd.PlannedAt < t.header.PlanFloor {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "planned at index %d, before the change at %d", cmd.PlannedAt, t.header.PlanFloor)
	}
	t.voidPlans()

	results := new(rpc.JobResults)
	for _, id := range cmd.DroppedClaims {
		if job := t.Job(id); job != nil && job.Claim != nil {
			job = job.edit()
			job.Claim = nil
			t.save(job)
			results.Changed++
		}
	}
	asPlanned := func(id uint64, digest []byte) bool {
		if t.AtVersion1() || t.waitsAs(t.Job(id), digest) {
			return true
		}
		failure := rpc.Problem_PROBLEM_CONFLICT.Refuse("", "the job has changed since the plan")
		results.Failures = append(results.Failures, &rpc.JobFailure{Job: &rpc.JobRef{Id: id}, Failure: failure})
		return false
	}
	for _, start := range cmd.Starts {
		if job := t.Job(start.JobId); asPlanned(start.JobId, start.ShapeDigest) && t.mayStart(job, start, t.now) {
			t.start(t.splitFirst(job), start)
			results.Changed++
		}
	}
	for _, preemption := range cmd.Preemptions {
		if job := t.Job(preemption.JobId); asPlanned(preemption.JobId, preemption.ShapeDigest) && t.mayPreempt(job, preemption.Claim) {
			t.preempt(t.splitFirst(job), preemption.Claim)
			results.Changed++
		}
	}
	return &Result{Jobs: results}
}

// ShapeDigest returns what a Start or a Preemption should say of its job's shape.
func (s *State) ShapeDigest(job *Job) []byte {
	if s.AtVersion1() {
		return nil
	}
	return job.Shape.digest[:]
}

// waitsAs reports whether a job, which may be nil, is still free to start, and with the shape of any digest.
func (s *State) waitsAs(job *Job, digest []byte) bool {
	return job.eligible() && s.Array(job.ArrayId).Room() > 0 && (len(digest) == 0 || bytes.Equal(digest, s.ShapeDigest(job)))
}

// mayStart checks a start against what has happened since it was planned.
func (s *State) mayStart(job *Job, start *Start, now int64) bool {
	if !job.eligible() || start.Attempt != job.LastAttempt().GetNumber()+1 || s.Array(job.ArrayId).Room() == 0 {
		return false
	}
	for _, wanted := range job.Shape.Resources.GetLicenses() {
		if uint64(s.LicensesInUse(wanted.Name))+uint64(wanted.Count) > uint64(s.Licenses(wanted.Name)) {
			return false
		}
	}
	if !s.withinLimits(job, start, now) {
		return false
	}
	partition := s.Layout().Partition(start.Partition)
	if partition == nil || !slices.Contains(job.Shape.Partitions, start.Partition) {
		return false
	}
	seen := make(map[string]bool, len(start.Allocations))
	for _, allocation := range start.Allocations {
		machine := s.Layout().Machine(allocation.Node)
		if seen[allocation.Node] || !s.Node(allocation.Node).InService() || !partition.Has(machine) ||
			!s.hasRoom(allocation, machine.Hardware) {
			return false
		}
		seen[allocation.Node] = true
	}
	return len(seen) > 0
}

// Licenses returns how many seats of a licence the cluster has.
func (t *headerTable) Licenses(name string) uint32 {
	for _, license := range t.Config().GetLicenses() {
		if license.Name == name {
			return license.Count
		}
	}
	return 0
}

func (t *txn) start(job *Job, start *Start) {
	attempt := &rpc.Attempt{
		Number:             start.Attempt,
		Partition:          start.Partition,
		Allocations:        start.Allocations,
		StartTime:          Timestamp(t.now),
		TimeLimit:          Duration(start.TimeLimit),
		BillingThousandths: start.Billing,
	}
	nodes := uint32(len(start.Allocations))
	job.moveTo(running)
	if job.Shape.variesByPartition() {
		job.setSpec(SpecIn(job.Spec(), start.Partition))
	}
	job.enterMagneticReservation(attempt, start.MagneticReservation)
	t.beginGuardedAttempt(job, start)
	if !t.AtVersion1() {
		attempt.Account, attempt.Qos = new(job.Shape.Account), new(job.Shape.QOS)
		attempt.TypedGpus, attempt.ChargeTerms = t.typedGPUs(start), t.chargeTerms(attempt)
	}
	job.Attempts = table.AppendLatest(job.Attempts, attempt, t.attemptsToKeep(job, len(start.Allocations)))
	job.Run = &Run{Unready: nodes - 1, Holding: nodes, Epoch: t.Epoch(), Tree: t.partitionConfig(start.Partition).Fairshare}
	job.Run.AwaitsProlog, job.Run.AwaitsEpilog = t.Config().ControllerProlog != "", t.Config().ControllerEpilog != ""
	t.charges.Start(t.Config(), job.payer(), fairshareRate(attempt), t.now)
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_STARTED, fmt.Sprintf("attempt %d on %s", attempt.Number, NodeList(attempt.Allocations)))
	t.save(job)
	for i, allocation := range start.Allocations {
		t.storeAssignment(&Assignment{JobId: job.Id, Allocation: allocation, First: i == 0})
		t.notifyNode(allocation.Node)
	}
}

// NodeList returns the allocations' nodes as a host list, in their order.
func NodeList(allocations []*rpc.Allocation) string {
	names := make([]string, len(allocations))
	for i, allocation := range allocations {
		names[i] = allocation.Node
	}
	return hostlist.Compress(names)
}

// mayPreempt checks that a preemption would still let its job start.
func (s *State) mayPreempt(job *Job, claim *Claim) bool {
	if !job.queued() && !job.Resumes() {
		return false
	}
	for _, allocation := range claim.Allocations {
		if node := s.Node(allocation.Node); !node.InService() && !node.Wakeable() {
			return false
		}
	}
	for _, id := range claim.Victims {
		if victim := s.Job(id.JobId); victim.GetRun() == nil || victim.LastAttempt().Number != id.Attempt {
			return false
		}
	}
	return true
}

func (t *txn) preempt(job *Job, claim *Claim) {
	labels := make([]string, len(claim.Victims))
	for i, id := range claim.Victims {
		victim := t.Job(id.JobId).edit()
		labels[i] = victim.Label()
		if victim.Run.Stop != nil {
			continue
		}
		partition := t.partitionConfig(victim.LastAttempt().Partition)
		end := ending{outcome: preempted, grace: Span(partition.GetGraceTime()), detail: "preempted by job " + job.Label()}
		if t.reclaimsFrom(job, victim) {
			end.grace = Span(victim.Shape.Resources.ReservationNotice)
		}
		mode := partition.GetPreempt()
		if t.catalog.Preempts(job.Shape.In(claim.Partition).QOS, victim.Shape.QOS) || job.Resumes() && mode == rpc.PreemptMode_PREEMPT_MODE_OFF {
			mode = cmp.Or(t.catalog.Qos(victim.Shape.QOS).GetPreemptMode(), t.Config().QosPreempt, mode)
		}
		if mode != rpc.PreemptMode_PREEMPT_MODE_CANCEL && victim.mayRequeue() {
			end.cause = byPreemption
		}
		t.stop(victim, end)
		t.save(victim)
	}
	if job.Resumes() { // It goes first in every pass, and so needs no claim.
		t.awaitVictims(job, claim.Victims)
	} else {
		job.Claim = claim
	}
	if len(labels) > 0 || t.AtVersion1() {
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_PREEMPTING, "job "+strings.Join(labels, ", "))
	}
	t.wakeFor(job, claim.Allocations)
	t.save(job)
}
