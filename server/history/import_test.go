package history

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/backup"
)

// anHourAgo is when the imported jobs of these tests begin.
var anHourAgo = time.Now().Add(-time.Hour).Truncate(time.Second)

// slurmJob returns a job that ran for a minute from each of some minutes on, with a step each time.
func slurmJob(id uint64, state rpc.JobState, minutes ...int) *fsm.ArchiveRecord {
	at := func(minute int) int64 { return anHourAgo.Add(time.Duration(minute) * time.Minute).UnixNano() }
	archive := &fsm.ArchiveRecord{ImportedId: id, Job: &fsm.JobRecord{
		Id: id, Spec: &rpc.JobSpec{Name: "past"}, Owner: &rpc.User{Name: "ann"}, State: state, SubmitTime: at(minutes[0]), EndTime: at(minutes[len(minutes)-1] + 1),
	}}
	for i, minute := range minutes {
		archive.Job.Attempts = append(archive.Job.Attempts, &rpc.Attempt{
			Number: uint32(i + 1), Partition: "batch", StartTime: fsm.Timestamp(at(minute)), EndTime: fsm.Timestamp(at(minute + 1)), Outcome: state, BillingThousandths: 1000,
		})
		archive.Steps = append(archive.Steps, &rpc.Step{JobId: id, Attempt: uint32(i + 1), Name: fmt.Sprint(minute)})
	}
	return archive
}

const completed, preempted = rpc.JobState_JOB_STATE_COMPLETED, rpc.JobState_JOB_STATE_PREEMPTED

// importJobs does what the leader does with a batch.
func (c *cluster) importJobs(t *testing.T, store *Store, jobs ...*fsm.ArchiveRecord) *rpc.ImportHistoryResponse {
	t.Helper()
	plan, err := store.PlanImport(t.Context(), c.State, jobs, time.Now())
	check(t, err)
	c.apply(&fsm.Command{Op: &fsm.Command_ImportJobs{ImportJobs: &fsm.ImportJobs{CheckedAt: c.Index(), HighestJobId: plan.HighestID}}})
	c.apply(&fsm.Command{Op: &fsm.Command_ImportJobs{ImportJobs: &fsm.ImportJobs{CheckedAt: c.Index(), Jobs: plan.Jobs}}})
	return plan.Outcome
}

// settle lets the store take in all that the state has, and the state forget it. It leaves the clock alone.
func (c *cluster) settle(t *testing.T, store *Store) {
	t.Helper()
	check(t, catchUp(t, c, store))
	defer func(now int64) { c.now = now }(c.now)
	c.forget(store.Index())
}

// minutesCharged returns the fairshare usage, which has hardly decayed.
func (c *cluster) minutesCharged() (minutes uint64) {
	for _, usage := range c.UsageAt(c.now).Usage("default") {
		minutes += (usage + 30_000) / 60_000
	}
	return minutes
}

func expectOutcome(t *testing.T, got, want *rpc.ImportHistoryResponse) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Errorf("the outcome is {%v}, not {%v}", got, want)
	}
}

func TestAJobIsImportedOnce(t *testing.T) {
	c, store := newCluster(t), open(t, t.TempDir()+"/db")
	ancient := slurmJob(9, completed, -3*365*24*60)
	expectOutcome(t, c.importJobs(t, store, slurmJob(1, completed, 0), slurmJob(1, completed, 0), ancient), &rpc.ImportHistoryResponse{Added: 1, Known: 1, Expired: 1})
	expectOutcome(t, c.importJobs(t, store, slurmJob(1, completed, 0), slurmJob(2, completed, 0)), &rpc.ImportHistoryResponse{Added: 1, Known: 1})
	c.settle(t, store)
	if c.ImportBytes() != 0 {
		t.Fatal("the state keeps jobs that the history has")
	}
	inAnotherZone := slurmJob(2, completed, 30)
	expectOutcome(t, c.importJobs(t, store, slurmJob(1, completed, 0), inAnotherZone), &rpc.ImportHistoryResponse{Known: 2})
	if c.minutesCharged() != 2 {
		t.Errorf("%d minutes are charged", c.minutesCharged())
	}
}

func TestAPlanIsVoidAfterAnotherImport(t *testing.T) {
	c, store := newCluster(t), open(t, t.TempDir()+"/db")
	checked := c.Index()
	c.importJobs(t, store, slurmJob(1, completed, 0))
	c.apply(&fsm.Command{Op: &fsm.Command_ImportJobs{ImportJobs: &fsm.ImportJobs{CheckedAt: checked, Jobs: []*fsm.Import{{Archive: slurmJob(1, completed, 0)}}}}})
	if c.minutesCharged() != 1 {
		t.Errorf("%d minutes are charged", c.minutesCharged())
	}
}

func TestDumpsThatEachHaveAPartOfAJob(t *testing.T) {
	whole, first, last := slurmJob(1, completed, 0, 5, 10), slurmJob(1, preempted, 0), slurmJob(1, completed, 5, 10)
	for _, order := range [][]*fsm.ArchiveRecord{{first, last, whole}, {last, first, whole}, {last, whole, first}, {first, whole, last}} {
		c, store := newCluster(t), open(t, t.TempDir()+"/db")
		for i, want := range []*rpc.ImportHistoryResponse{{Added: 1}, {Extended: 1}, {Known: 1}} {
			expectOutcome(t, c.importJobs(t, store, order[i]), want)
			c.settle(t, store)
		}
		archives, stored := rows(t, store).Archives, new(fsm.ArchiveRecord)
		check(t, proto.Unmarshal(archives[0], stored))
		sameSteps := slices.EqualFunc(stored.Steps, whole.Steps, func(a, b *rpc.Step) bool { return proto.Equal(a, b) })
		if len(archives) != 1 || !sameSteps || stored.Job.State != completed || stored.Job.SubmitTime != whole.Job.SubmitTime || c.minutesCharged() != 3 {
			t.Errorf("%d minutes are charged for {%v}", c.minutesCharged(), stored)
		}
	}
}

func TestAJobThatWasRequeuedAfterItFailed(t *testing.T) {
	const failed = rpc.JobState_JOB_STATE_FAILED
	c, store := newCluster(t), open(t, t.TempDir()+"/db")
	c.importJobs(t, store, slurmJob(1, failed, 0), slurmJob(2, preempted, 0))
	again, inAnotherZone := slurmJob(1, failed, 7), slurmJob(2, preempted, 30)
	expectOutcome(t, c.importJobs(t, store, again, inAnotherZone), &rpc.ImportHistoryResponse{Extended: 1, Known: 1})
	expectOutcome(t, c.importJobs(t, store, again, slurmJob(1, failed, 0)), &rpc.ImportHistoryResponse{Known: 2})
	if c.minutesCharged() != 3 {
		t.Errorf("%d minutes are charged", c.minutesCharged())
	}
}

// slurmTask returns a task of array 2.
func slurmTask(id uint64, minute int) *fsm.ArchiveRecord {
	job := slurmJob(id, completed, minute)
	job.Job.ArrayId, job.Array = 2, &fsm.Array{Id: 2}
	return job
}

func TestTwoArraysOfOneID(t *testing.T) {
	const lastMonth = -30 * 24 * 60
	c, store := newCluster(t), open(t, t.TempDir()+"/db")
	c.importJobs(t, store, slurmTask(2, lastMonth), slurmTask(2, 0), slurmTask(3, lastMonth), slurmTask(4, 0))
	for id, want := range map[uint64]uint64{2: 2, 3: 2, 100_000_002: 100_000_002, 4: 100_000_002} {
		stored := new(fsm.ArchiveRecord)
		check(t, proto.Unmarshal(c.Imported(id).Archive, stored))
		if stored.Job.ArrayId != want {
			t.Errorf("job %d is of array %d", id, stored.Job.ArrayId)
		}
	}
}

func TestAnImportThatIsCutOffAndRunAgain(t *testing.T) {
	batch := []*fsm.ArchiveRecord{slurmJob(1, completed, 0), slurmTask(2, 0), slurmTask(3, 0), slurmJob(4, completed, 0, 5)}
	for cut := range batch {
		for _, archived := range []bool{false, true} {
			c, store := newCluster(t), open(t, t.TempDir()+"/db")
			c.finish(2) // The first two get other ids.
			plan, err := store.PlanImport(t.Context(), c.State, batch, time.Now())
			check(t, err)
			for _, cmd := range []*fsm.ImportJobs{{HighestJobId: plan.HighestID}, {Jobs: plan.Jobs[:cut]}} {
				cmd.CheckedAt = c.Index()
				c.apply(&fsm.Command{Op: &fsm.Command_ImportJobs{ImportJobs: cmd}})
			}
			if archived {
				c.settle(t, store)
			}
			outcome := c.importJobs(t, store, batch...)
			c.settle(t, store)
			if stored := len(rows(t, store).Archives); int(outcome.Known) != cut || stored != 2+len(batch) || c.minutesCharged() != 5 {
				t.Errorf("cut after %d: {%v}, with %d jobs stored and %d minutes charged", cut, outcome, stored, c.minutesCharged())
			}
		}
	}
}

func TestImportedJobsGiveWayToTheClustersOwn(t *testing.T) {
	c, store := newCluster(t), open(t, t.TempDir()+"/db")
	c.finish(1)
	c.settle(t, store)
	c.finish(1)
	batch := []*fsm.ArchiveRecord{slurmJob(1, completed, 0), slurmTask(3, 0), slurmTask(2, 0), slurmJob(4, completed, 0), slurmJob(4, completed, -30*24*60)}
	expectOutcome(t, c.importJobs(t, store, batch...), &rpc.ImportHistoryResponse{Added: 5, Renumbered: []*rpc.Renumbering{
		{OldId: 1, NewId: 100_000_001}, {OldId: 2, NewId: 100_000_002}, {OldId: 2, NewId: 100_000_002}, {OldId: 4, NewId: 100_000_004},
	}})
	c.settle(t, store)
	expectOutcome(t, c.importJobs(t, store, batch...), &rpc.ImportHistoryResponse{Known: 5})
	if got := len(rows(t, store).Archives); got != 7 || c.NextJobID() != 100_000_005 {
		t.Errorf("the history has %d jobs, and the next is %d", got, c.NextJobID())
	}
}

// flap makes a node's period end so many times.
func (c *cluster) flap(times int) {
	c.apply(&fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: "n1", Hello: &peer.Hello{Hardware: &rpc.Hardware{Cpus: 1}}}}})
	for range times {
		c.now++
		c.apply(&fsm.Command{Op: &fsm.Command_SetResponding{SetResponding: &fsm.SetResponding{Nodes: []string{"n1"}, Responding: !c.Node("n1").Responding}}})
	}
}

func periodNumbers(t *testing.T, c *cluster, store *Store, q PeriodQuery) (numbers []uint64) {
	t.Helper()
	for {
		page, next, err := store.Periods(t.Context(), c.State, q)
		check(t, err)
		for _, period := range page {
			numbers = append(numbers, period.Number)
		}
		if q.FromNumber = next; next == 0 {
			return numbers
		}
	}
}

func TestPeriodsAreCopiedRestoredAndExpired(t *testing.T) {
	c, dir := newCluster(t), t.TempDir()
	steady, away, restored := open(t, dir+"/steady"), open(t, dir+"/away"), open(t, dir+"/restored")
	began := c.now
	c.flap(2)
	c.finish(1)
	c.flap(pagePeriods)
	c.settle(t, steady)
	c.flap(2)

	var saved bytes.Buffer
	check(t, backup.Write(&saved, new(fsm.Manifest), c.State, steady.Export(t.Context(), c.State)), os.WriteFile(restored.SeedPath(0), saved.Bytes(), 0o600))
	check(t, catchUp(t, c, away, other{store: steady}), catchUp(t, c, restored))
	for name, store := range map[string]*Store{"steady": steady, "away": away, "restored": restored} {
		all := periodNumbers(t, c, store, PeriodQuery{})
		if len(all) != pagePeriods+5 || !slices.IsSorted(all) || all[len(all)-1] != pagePeriods+5 || len(rows(t, store).Archives) != 1 {
			t.Errorf("the store that was %s has %d periods", name, len(all))
		}
	}
	down := PeriodQuery{Kinds: []rpc.PeriodKind{rpc.PeriodKind_PERIOD_KIND_OUT_OF_SERVICE}, EndedAfter: began + 3, BegunBefore: began + 5}
	if got := periodNumbers(t, c, steady, down); !slices.Equal(got, []uint64{4, 6}) {
		t.Errorf("the window has %v", got)
	}

	for _, expiry := range []struct {
		before        int64
		latest, first uint64
	}{{began + 10, 0, 10}, {0, keptPeriods + 21, 20}} {
		_, err := steady.expirePeriods(t.Context(), expiry.before, expiry.latest)
		if first := periodNumbers(t, c, steady, PeriodQuery{})[0]; err != nil || first != expiry.first {
			t.Errorf("after %+v the first period is %d: %v", expiry, first, err)
		}
	}
}
