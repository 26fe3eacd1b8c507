package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// An imported job keeps its id unless another job has that. It then gets the first free one of id + idStride,
// id + 2·idStride and so on. So the ids at which to look for it, when it comes again, follow from its own.
const (
	// idStride is above Slurm's highest id, and leaves the old id readable in the new.
	idStride = 100_000_000
	// idTries keeps ids that began below idStride within 31 bits.
	idTries = 20
)

// ImportPlan is what to do with a batch of jobs.
type ImportPlan struct {
	// Jobs are those to commit, in order.
	Jobs []*fsm.Import
	// HighestID is the highest id that they and their arrays have. The plan holds only if that is below the state's next id.
	HighestID uint64
	Outcome   *rpc.ImportHistoryResponse

	// holders has, by id, the jobs at the ids that the batch may get. One of the cluster's own has no imported_id.
	holders map[uint64]*fsm.ArchiveRecord
}

// PlanImport compares a batch of jobs, each with the id that it came with, with what a state and its history have. The store
// must hold that history.
func (s *Store) PlanImport(ctx context.Context, view *fsm.State, jobs []*fsm.ArchiveRecord, now time.Time) (*ImportPlan, error) {
	p := &ImportPlan{Outcome: new(rpc.ImportHistoryResponse), holders: map[uint64]*fsm.ArchiveRecord{}}
	if err := s.findHolders(ctx, view, jobs, p.holders); err != nil {
		return nil, err
	}
	retention := view.Config().GetHistoryRetention()
	for _, job := range jobs {
		// The history would drop such a job at once, and so could not tell when it came again.
		if retention != nil && job.Job.EndTime < now.Add(-retention.AsDuration()).UnixNano() {
			p.Outcome.Expired++
		} else if failure := p.place(job); failure != nil {
			return nil, failure.Err()
		}
	}
	return p, nil
}

func (s *Store) findHolders(ctx context.Context, view *fsm.State, jobs []*fsm.ArchiveRecord, holders map[uint64]*fsm.ArchiveRecord) error {
	encoded, unseen := map[uint64][]byte{}, []uint64{}
	for _, job := range jobs {
		for _, first := range []uint64{job.Job.Id, job.Job.ArrayId} {
			for id := first; first != 0 && id < min(view.NextJobID(), first+idTries*idStride); id += idStride {
				switch imported := view.Imported(id); {
				case view.Job(id) != nil || view.Array(id) != nil:
					holders[id] = new(fsm.ArchiveRecord)
				case imported != nil:
					encoded[id] = imported.Archive
				default:
					unseen = append(unseen, id)
				}
			}
		}
	}
	if err := s.readArchives(ctx, unseen, encoded); err != nil {
		return err
	}
	for id, archive := range encoded {
		holders[id] = new(fsm.ArchiveRecord)
		if err := proto.Unmarshal(archive, holders[id]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) readArchives(ctx context.Context, ids []uint64, into map[uint64][]byte) error {
	list, err := json.Marshal(ids)
	if err != nil {
		return err
	}
	return s.inSnapshot(ctx, func(tx *sql.Tx) error {
		rows, err := tx.StmtContext(ctx, s.statements[readRows]).QueryContext(ctx, string(list))
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var id uint64
			var archive []byte
			if err := rows.Scan(&id, &archive); err != nil {
				return err
			}
			into[id] = archive
		}
		return rows.Err()
	})
}

// place adds a job to the plan, or those of its attempts that are new.
func (p *ImportPlan) place(job *fsm.ArchiveRecord) *rpc.Failure {
	id, earlier := p.idFor(job.Job.Id, func(holder *fsm.ArchiveRecord) bool { return sameJob(holder, job) })
	if earlier != nil {
		if merged := merge(earlier, job); merged != nil {
			p.Outcome.Extended++
			p.add(merged)
		} else {
			p.Outcome.Known++
		}
		return nil
	}

	var arrayID uint64
	if job.Array != nil {
		arrayID, _ = p.idFor(job.Job.ArrayId, func(holder *fsm.ArchiveRecord) bool {
			return holder.ImportedId == job.Job.ArrayId && holder.Array != nil && sameOwnerAndTime(holder.Job, job.Job)
		})
	}
	if id == 0 || job.Array != nil && arrayID == 0 {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("jobs", "%d other jobs have the id of job %d or of its array", idTries, job.Job.Id)
	}
	if id != job.Job.Id {
		p.Outcome.Renumbered = append(p.Outcome.Renumbered, &rpc.Renumbering{OldId: job.Job.Id, NewId: id})
	} else if arrayID != job.Job.ArrayId {
		p.Outcome.Renumbered = append(p.Outcome.Renumbered, &rpc.Renumbering{OldId: job.Job.ArrayId, NewId: arrayID})
	}
	p.Outcome.Added++
	p.add(&fsm.Import{Archive: withIDs(job, id, arrayID)})
	return nil
}

// idFor returns the id among those that follow from an old one whose job passes a test, and that job. If there is none, it
// returns the first free id, or zero.
func (p *ImportPlan) idFor(old uint64, matches func(holder *fsm.ArchiveRecord) bool) (id uint64, holder *fsm.ArchiveRecord) {
	var free uint64
	for try := range uint64(idTries) {
		id := old + try*idStride
		switch holder := p.holders[id]; {
		case holder != nil && matches(holder):
			return id, holder
		case holder == nil && free == 0:
			free = id
		}
	}
	return free, nil
}

func (p *ImportPlan) add(job *fsm.Import) {
	record := job.Archive.Job
	p.holders[record.Id] = job.Archive
	p.Jobs, p.HighestID = append(p.Jobs, job), max(p.HighestID, record.Id, record.ArrayId)
}

// sameJob reports whether a job that the cluster has is the one that has come. Slurm uses an id again once its ids have wrapped around.
func sameJob(holder, job *fsm.ArchiveRecord) bool {
	return holder.ImportedId == job.ImportedId && sameOwnerAndTime(holder.Job, job.Job)
}

func sameOwnerAndTime(a, b *fsm.JobRecord) bool {
	const gap = int64(limits.RequeueGap)
	return a.Owner.Name == b.Owner.Name && a.SubmitTime <= b.EndTime+gap && b.SubmitTime <= a.EndTime+gap
}

// withIDs returns a copy of a job with other ids.
func withIDs(job *fsm.ArchiveRecord, id, arrayID uint64) *fsm.ArchiveRecord {
	if id == job.Job.Id && arrayID == job.Job.ArrayId {
		return job
	}
	job = proto.CloneOf(job)
	job.Job.Id, job.Job.ArrayId = id, arrayID
	if job.Array != nil {
		job.Array.Id = arrayID
	}
	for _, step := range job.Steps {
		step.JobId = id
	}
	return job
}
