package fsm

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"math"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// queueIndex has the jobs that wait only for resources. It sorts them into groups, and the groups into classes, so that
// a scheduling pass need not look at the jobs themselves.
type queueIndex struct {
	classes    table.Map[string, countedClass] // by Class.key
	groups     table.Set[Group]
	queue      table.Set[queueEntry]
	claims     table.Set[jobAt] // jobs that wait for attempts that they preempted, which are in no group
	keeping    table.Set[jobAt] // jobs that keep nodes, by when they let go
	groupsMade GroupID
}

// Class is the jobs of one owner that wait only for resources in one partition, and ask for the same but for their
// Figures, nice values and priorities. A job of several partitions is in a class for each. A Class never changes, and keeps its address for as
// long as it has jobs.
type Class struct {
	// ShapeKey stands for Partition, Resources and Failures, whoever owns the jobs. Its length does not depend on Resources.
	ShapeKey  string
	Partition string
	Resources *rpc.Resources // of one of its jobs, whose Figures say nothing of the others'
	Failures  Failures
	// ListedNodes is how many names Resources has in its lists of required and excluded nodes.
	ListedNodes int

	Owner   *rpc.User
	Account string
	QOS     string

	key string
}

type countedClass struct {
	*Class
	groups int
}

// Group is the jobs of a class that differ in nothing that the scheduler looks at but how long they have waited.
// It has all that a pass needs to rank its first job, since there may be a group for every job.
type Group struct {
	*Class
	Figures  Figures
	Nice     int32
	Priority uint32 // that an operator has set, or zero

	Records       int32 // how many its Queue yields
	ID            GroupID
	FirstJob      uint64
	FirstEligible int64
}

// GroupID identifies a group for as long as it has jobs. It may differ between controllers.
type GroupID uint64

// Compare orders groups by class, and then by memory.
func (a Group) Compare(b Group) int {
	if a.Class != b.Class {
		return strings.Compare(a.key, b.key)
	}
	x, y := &a.Figures, &b.Figures
	switch {
	case x.MemoryMB != y.MemoryMB:
		return cmp.Compare(x.MemoryMB, y.MemoryMB)
	case x.TimeLimit != y.TimeLimit:
		return cmp.Compare(x.TimeLimit, y.TimeLimit)
	}
	return cmp.Or(cmp.Compare(x.MinTime, y.MinTime), cmp.Compare(x.Deadline, y.Deadline), cmp.Compare(x.SwitchWait, y.SwitchWait),
		cmp.Compare(a.Nice, b.Nice), cmp.Compare(a.Priority, b.Priority))
}

type queueEntry struct {
	group    GroupID
	eligible int64
	// The tasks of an array that have yet to start go in order of index, however they are cut into records.
	submission uint64
	lastTask   uint32
	job        uint64
}

func (j *Job) entryIn(group GroupID) queueEntry {
	entry := queueEntry{group: group, eligible: j.EligibleTime, submission: j.Id, job: j.Id}
	if j.ArrayId != 0 && len(j.Attempts) == 0 {
		entry.submission, entry.lastTask = j.ArrayId, j.Tasks[len(j.Tasks)-1].Last
	}
	return entry
}

func (a queueEntry) Compare(b queueEntry) int {
	if a.group != b.group {
		return cmp.Compare(a.group, b.group)
	}
	if a.eligible != b.eligible {
		return cmp.Compare(a.eligible, b.eligible)
	}
	return cmp.Or(cmp.Compare(a.submission, b.submission), cmp.Compare(a.lastTask, b.lastTask), cmp.Compare(a.job, b.job))
}

// Classes yields every class that has jobs, with its number of groups. Those of one user come together.
func (x *queueIndex) Classes() iter.Seq2[*Class, int] {
	return func(yield func(*Class, int) bool) {
		x.classes.All()(func(_ string, class countedClass) bool { return yield(class.Class, class.groups) })
	}
}

// Groups yields every group that has jobs, in the order of Classes.
func (x *queueIndex) Groups() iter.Seq[Group] { return x.groups.All() }

// GroupsOf yields a class's groups, the least memory first.
func (x *queueIndex) GroupsOf(class *Class) iter.Seq[Group] {
	return func(yield func(Group) bool) {
		x.groups.From(Group{Class: class, Figures: Figures{TimeLimit: math.MinInt64}})(func(group Group) bool {
			return group.Class == class && yield(group)
		})
	}
}

// GroupCount returns how many groups have jobs.
func (x *queueIndex) GroupCount() int { return x.groups.Len() }

// Queue yields a group's jobs, the longest eligible first.
func (t *jobTable) Queue(group Group) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for entry := range t.queue.From(queueEntry{group: group.ID}) {
			if entry.group != group.ID || !yield(t.Job(entry.job)) {
				return
			}
		}
	}
}

// NextInQueue returns the job that follows this one in a group's Queue, the first for nil, or nil at the end.
func (t *jobTable) NextInQueue(group GroupID, job *Job) *Job {
	pivot := queueEntry{group: group}
	if job != nil {
		pivot = job.entryIn(group)
		pivot.job++
	}
	entry, ok := t.queue.Ceiling(pivot)
	if !ok || entry.group != group {
		return nil
	}
	return t.Job(entry.job)
}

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

func (j *Job) queued() bool { return j.eligible() && j.Claim == nil && !j.Resumes() }

// Failures is what a job's earlier attempts say about where it should run. Both lists are sorted.
type Failures struct {
	Nodes   []string // it has failed on these
	Lacking []string // these lack a path that it needs
}

// Failures returns where the job has failed.
func (j *Job) Failures() Failures {
	return Failures{Nodes: j.Retry.GetFailedNodes(), Lacking: j.Retry.GetLackingNodes()}
}

// ShapeKey returns the Class.ShapeKey that a job with these fields would have.
func ShapeKey(partition string, resources *rpc.Resources, failures Failures) string {
	return string(appendShapeKey(nil, partition, digestWithoutFigures(resources), failures))
}

// AppendShapeKey appends the Class.ShapeKey of the job in one of its partitions.
func (j *Job) AppendShapeKey(b []byte, partition string) []byte {
	return appendShapeKey(b, partition, j.Shape.In(partition).resourcesDigest, j.Failures())
}

func appendShapeKey(b []byte, partition string, resources [sha256.Size]byte, failures Failures) []byte {
	b = protowire.AppendString(append(b, resources[:]...), partition)
	b = protowire.AppendString(b, strings.Join(failures.Nodes, ","))
	return protowire.AppendString(b, strings.Join(failures.Lacking, ","))
}

// digestOfGroups stands for the names of a user's groups, which decide the reservations that a job may use. They may differ
// between one user's jobs.
func digestOfGroups(user *rpc.User) [sha256.Size]byte {
	names := protowire.AppendString(make([]byte, 0, 256), user.GetGroup().GetName())
	for _, group := range user.GetGroups() {
		names = protowire.AppendString(names, group.GetName())
	}
	return sha256.Sum256(names)
}

// groupOf returns a job's group in a partition, which has no records if it is new.
func (x *queueIndex) groupOf(job *Job, partition string) Group {
	settings := job.Shape.In(partition)
	b := binary.BigEndian.AppendUint32(make([]byte, 0, 128), job.Owner.Uid)
	shapeStart := len(b)
	b = job.AppendShapeKey(b, partition)
	shapeEnd := len(b)
	b = binary.AppendUvarint(b, uint64(job.Owner.Group.GetGid()))
	b = protowire.AppendString(b, job.Owner.Name)
	b = protowire.AppendString(b, settings.Account)
	b = protowire.AppendString(b, settings.QOS)
	groups := digestOfGroups(job.Owner)
	key := string(append(b, groups[:]...))

	r := settings.Resources
	group := Group{Class: x.classes.Get(key).Class, Figures: FiguresOf(r), Nice: settings.Nice, Priority: settings.Priority}
	if group.Class == nil {
		group.Class = &Class{
			ShapeKey: key[shapeStart:shapeEnd], Partition: partition, Resources: r, Failures: job.Failures(),
			ListedNodes: hostlist.Count(r.GetRequiredNodes()) + hostlist.Count(r.GetExcludedNodes()),
			Owner:       job.Owner, Account: settings.Account, QOS: settings.QOS, key: key,
		}
	} else if found, ok := x.groups.Get(group); ok {
		return found
	}
	return group
}

func (x *queueIndex) reindexQueue(old, job *Job) {
	table.Reindex(&x.claims, old, job, func(j *Job) (jobAt, bool) { return jobAt{job: j.Id}, j.Claim != nil })
	table.Reindex(&x.keeping, old, job, func(j *Job) (jobAt, bool) { return jobAt{j.KeepsUntil(), j.Id}, j.KeepsUntil() != 0 })
	was, is := old.queued(), job.queued()
	if was && is && old.entryIn(0) == job.entryIn(0) && old.Shape == job.Shape && old.Retry == job.Retry {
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
	group := x.groupOf(job, partition)
	if group.Records == 0 {
		x.groupsMade++
		group.ID = x.groupsMade
		x.countGroups(group.Class, +1)
	}
	group.Records++
	x.queue.Add(job.entryIn(group.ID))
	x.storeGroup(group)
}

func (x *queueIndex) dequeue(job *Job, partition string) {
	group := x.groupOf(job, partition)
	group.Records--
	x.queue.Delete(job.entryIn(group.ID))
	x.storeGroup(group)
}

// storeGroup follows a change of a group's Queue.
func (x *queueIndex) storeGroup(group Group) {
	if group.Records == 0 {
		x.groups.Delete(group)
		x.countGroups(group.Class, -1)
		return
	}
	first, _ := x.queue.Ceiling(queueEntry{group: group.ID})
	group.FirstJob, group.FirstEligible = first.job, first.eligible
	x.groups.Add(group)
}

func (x *queueIndex) countGroups(class *Class, change int) {
	if groups := x.classes.Get(class.key).groups + change; groups > 0 {
		x.classes.Set(class.key, countedClass{class, groups})
	} else {
		x.classes.Delete(class.key)
	}
}
