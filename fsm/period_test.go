package fsm

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

// periodStep takes the steps of a scenario that are about periods and imports, and reports whether it knows the verb.
func (s *scenario) periodStep(verb string, args []string) bool {
	switch verb {
	case "periods":
		for ended := range s.state.EndedPeriods() {
			s.showPeriod(ended.Period)
		}
		for period := range s.state.PresentPeriods() {
			s.showPeriod(period)
		}
	case "maintenance": // NODES IN FOR [hourly]
		start := s.now + s.duration(args[1])
		reservation := &rpc.Reservation{Name: "m", Nodes: args[0], Maintenance: true, StartTime: Timestamp(start), EndTime: Timestamp(start + s.duration(args[2]))}
		if slices.Contains(args, "hourly") {
			reservation.Recurrence = &rpc.Recurrence{Period: rpc.RecurrencePeriod_RECURRENCE_PERIOD_HOURLY}
			recurrence.Anchor(reservation)
		}
		s.apply(&Command{Op: &Command_PutReservation{&PutReservation{Reservation: reservation, Replace: s.state.Reservation("m") != nil}}})
	case "outage": // FOR
		s.now += s.duration(args[0])
		s.apply(&Command{Op: &Command_Tick{new(Tick)}})
	case "import": // ID USER ENDED-AGO LENGTH STATE [QOS]
		job := pastJob(uint64(s.number(args[0])), args[1], s.now-s.duration(args[2]), s.duration(args[3]), rpc.JobState(rpc.JobState_value["JOB_STATE_"+args[4]]))
		if len(args) > 5 {
			job.Archive.Job.Attempts[0].Qos = &args[5]
		}
		s.apply(importOf(s.state, uint64(s.number(args[0]))))
		s.apply(importOf(s.state, 0, job))
	case "outbox":
		for item := range s.state.HistoryItems(0) {
			if archive := item.GetArchive(); archive != nil {
				fmt.Fprintln(&s.out, "job", mustDecode(archive, new(ArchiveRecord)).Job.Id)
			} else {
				fmt.Fprintln(&s.out, "period", item.GetPeriod().Period.Number)
			}
		}
	default:
		return false
	}
	return true
}

func (s *scenario) showPeriod(period *rpc.Period) {
	words := []string{fmt.Sprint(time.Duration(Nanos(period.StartTime)), "..")}
	if period.EndTime != nil {
		words[0] += time.Duration(Nanos(period.EndTime)).String()
	}
	if node := period.GetNode(); node != nil {
		words = append(words, node.Name, fmt.Sprint("cpus=", node.Size.Cpus))
		for _, condition := range node.Conditions {
			words = append(words, strings.TrimPrefix(condition.String(), "NODE_CONDITION_"))
		}
		if node.Mark != nil {
			words = append(words, fmt.Sprintf("%q [%s]", node.Mark.Reason, node.Mark.Actor))
		}
	} else {
		words = append(words, "reservation", period.GetReservation().Nodes)
	}
	fmt.Fprintln(&s.out, strings.Join(words, " "))
}

func pastJob(id uint64, user string, end, length int64, state rpc.JobState) *Import {
	attempt := &rpc.Attempt{
		Number: 1, Partition: "batch", Allocations: []*rpc.Allocation{{Node: "old", Cpus: 1}}, Account: new("a"), Qos: new("normal"),
		StartTime: Timestamp(end - length), EndTime: Timestamp(end), Outcome: state, BillingThousandths: 1000,
	}
	job := &JobRecord{Id: id, Spec: &rpc.JobSpec{Name: "past"}, Owner: &rpc.User{Name: user}, State: state, EndTime: end, Attempts: []*rpc.Attempt{attempt}}
	return &Import{Archive: &ArchiveRecord{ImportedId: id, Job: job}}
}

func importOf(s *State, highest uint64, jobs ...*Import) *Command {
	return &Command{Op: &Command_ImportJobs{&ImportJobs{Jobs: jobs, CheckedAt: s.Index(), Epoch: s.Epoch(), HighestJobId: highest}}}
}

func randomImport(t *rapid.T, s *State, now int64) *Command {
	job := pastJob(randomID(t, s), "u1", now-int64(time.Minute), int64(time.Second), rpc.JobState_JOB_STATE_COMPLETED)
	return pick(t, importOf(s, s.NextJobID()), importOf(s, 0, job))
}

// checkPeriods requires that the present periods describe the nodes and the reservations as they are.
func checkPeriods(t failer, s *State) {
	t.Helper()
	if s.AtVersion1() {
		if s.LastPeriod() != 0 {
			t.Fatalf("a cluster of version 1 has periods")
		}
		return
	}
	if s.nodePeriods.Len() != s.NodeCount() || s.reservationPeriods.Len() != s.reservations.Len() {
		t.Fatalf("%d nodes have %d periods, and %d reservations have %d", s.NodeCount(), s.nodePeriods.Len(), s.reservations.Len(), s.reservationPeriods.Len())
	}
	for node := range s.Nodes() {
		period := s.nodePeriods.Get(node.Name).GetNode()
		machine := s.Layout().Machine(node.Name)
		if !slices.Equal(period.GetConditions(), node.conditions()) || machine != nil && period.GetSize().GetCpus() != machine.Hardware.Cpus {
			t.Fatalf("node {%v} has the period {%v}", node, period)
		}
	}
}
