package fsm

import (
	"cmp"
	"encoding/binary"
	"iter"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// queueIndex has the jobs that wait only for resources. It sorts them into groups, so that the work of a scheduling
// pass depends on the number of groups and not on the number of jobs.
type queueIndex struct {
	groups     table.Map[string, countedGroup] // by Group.key
	queue      table.Set[queueEntry]
	claims     table.Set[jobAt] // jobs that wait for attempts that they preempted, which are in no group
	groupsMade uint64
}

// Group is the jobs of one owner and one shape that wait only for resources in one partition. They
// differ in nothing that the scheduler looks at but how long they have waited. A job of several
// partitions is in a group for each. A Group keeps its address for as long as it has jobs.
type Group struct {
	// ShapeKey is equal for groups whose jobs fit in the same places, whoever owns them. It stands for
	// Partition, Resources and Failures.
	ShapeKey  string
	Partition string
	Resources *rpc.Resources
	Failures  Failures

	Owner   *rpc.User
	Account string
	QOS     string
	Nice    int32

	key    string
	serial uint64
}

type countedGroup struct {
	*Group
	records int
}

type queueEntry struct {
	group    uint64
	eligible int64
	job      uint64
}

func (a queueEntry) Compare(b queueEntry) int {
	if a.group != b.group {
		return cmp.Compare(a.group, b.group)
	}
	return cmp.Or(cmp.Compare(a.eligible, b.eligible), cmp.Compare(a.job, b.job))
}

// Groups yields every group that has jobs, in an order that means nothing.
func (x *queueIndex) Groups() iter.Seq[*Group] {
	return func(yield func(*Group) bool) {
		x.groups.All()(func(_ string, group countedGroup) bool { return yield(group.Group) })
	}
}

// GroupCount returns how many groups have jobs.
func (x *queueIndex) GroupCount() int { return x.groups.Len() }

// Queue yields a group's jobs, the longest eligible first.
func (t *jobTable) Queue(group *Group) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for entry := range t.queue.From(queueEntry{group: group.serial}) {
			if entry.group != group.serial || !yield(t.Job(entry.job)) {
				return
			}
		}
	}
}

// NextInQueue returns the job that follows this one in a group's Queue, the first for nil, or nil at the end.
func (t *jobTable) NextInQueue(group *Group, job *Job) *Job {
	pivot := queueEntry{group: group.serial}
	if job != nil {
		pivot.eligible, pivot.job = job.EligibleTime, job.Id+1
	}
	entry, ok := t.queue.Ceiling(pivot)
	if !ok || entry.group != group.serial {
		return nil
	}
	return t.Job(entry.job)
}

// QueueLength returns how many records a group's Queue yields.
func (x *queueIndex) QueueLength(group *Group) int { return x.groups.Get(group.key).records }

// Claims yields the jobs that wait for attempts that they preempted. They are in no group.
func (t *jobTable) Claims() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for entry := range t.claims.All() {
			if !yield(t.Job(entry.job)) {
				return
			}
		}
	}
}

func (j *Job) eligible() bool { return j.GetState() == pending && j.EligibleTime != 0 }

func (j *Job) queued() bool { return j.eligible() && j.Claim == nil }

// Failures is what a job's earlier attempts say about where it should run. Both lists are sorted.
type Failures struct {
	Nodes   []string // it has failed on these
	Lacking []string // these lack a path that it needs
}

// Failures returns where the job has failed.
func (j *Job) Failures() Failures {
	return Failures{Nodes: j.Retry.GetFailedNodes(), Lacking: j.Retry.GetLackingNodes()}
}

// AppendShapeKey appends the Group.ShapeKey that a job with these fields would have.
func AppendShapeKey(b []byte, partition string, resources *rpc.Resources, failures Failures) []byte {
	return append(mustEncode(appendPlace(b, partition, failures), resources), endOfMessage)
}

// AppendShapeKey appends the Group.ShapeKey of the job in one of its partitions.
func (j *Job) AppendShapeKey(b []byte, partition string) []byte {
	b = appendPlace(b, partition, j.Failures())
	return append(append(b, j.Shape.In(partition).encodedResources...), endOfMessage)
}

// endOfMessage can end a message within a key, since no field begins with it.
const endOfMessage = 0

func appendPlace(b []byte, partition string, failures Failures) []byte {
	b = protowire.AppendString(b, partition)
	b = protowire.AppendString(b, strings.Join(failures.Nodes, ","))
	return protowire.AppendString(b, strings.Join(failures.Lacking, ","))
}

// groupKey returns the key of a job's group, and the length of the part that is its ShapeKey.
func groupKey(job *Job, partition string) (key string, shapeLength int) {
	settings := job.Shape.In(partition)
	b := job.AppendShapeKey(make([]byte, 0, 128), partition)
	shapeLength = len(b)
	b = binary.AppendUvarint(b, uint64(job.Owner.Uid))
	b = binary.AppendUvarint(b, uint64(job.Owner.Group.GetGid()))
	b = protowire.AppendString(b, job.Owner.Name)
	b = binary.AppendVarint(b, int64(settings.Nice))
	b = protowire.AppendString(b, settings.Account)
	return string(protowire.AppendString(b, settings.QOS)), shapeLength
}

func (x *queueIndex) reindexQueue(old, job *Job) {
	table.Reindex(&x.claims, old, job, func(j *Job) (jobAt, bool) { return jobAt{job: j.Id}, j.Claim != nil })
	was, is := old.queued(), job.queued()
	if was && is && old.EligibleTime == job.EligibleTime && old.Shape == job.Shape && old.Retry == job.Retry {
		return
	}
	if was {
		for _, partition := range old.Shape.Partitions {
			x.dequeue(old, partition)
		}
	}
	if is {
		for _, partition := range job.Shape.Partitions {
			x.enqueue(job, partition)
		}
	}
}

func (x *queueIndex) enqueue(job *Job, partition string) {
	key, shapeLength := groupKey(job, partition)
	group := x.groups.Get(key)
	if group.Group == nil {
		x.groupsMade++
		settings := job.Shape.In(partition)
		group.Group = &Group{
			ShapeKey: key[:shapeLength], Partition: partition, Resources: settings.Resources, Failures: job.Failures(),
			Owner: job.Owner, Account: settings.Account, QOS: settings.QOS, Nice: settings.Nice,
			key: key, serial: x.groupsMade,
		}
	}
	group.records++
	x.groups.Set(key, group)
	x.queue.Add(queueEntry{group.serial, job.EligibleTime, job.Id})
}

func (x *queueIndex) dequeue(job *Job, partition string) {
	key, _ := groupKey(job, partition)
	group := x.groups.Get(key)
	x.queue.Delete(queueEntry{group.serial, job.EligibleTime, job.Id})
	group.records--
	if group.records > 0 {
		x.groups.Set(key, group)
	} else {
		x.groups.Delete(key)
	}
}
