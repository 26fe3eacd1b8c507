package fsm

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// Group is the jobs of one owner and one shape that wait only for resources in one partition. They
// differ in nothing that the scheduler looks at but how long they have waited. A job of several
// partitions is in a group for each. A Group keeps its address for as long as it has jobs.
type Group struct {
	// Shape is equal for groups whose jobs fit in the same places, whoever owns them. It stands for
	// Partition, Resources and Failures.
	Shape     string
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

func (a queueEntry) compare(b queueEntry) int {
	if a.group != b.group {
		return cmp.Compare(a.group, b.group)
	}
	return cmp.Or(cmp.Compare(a.eligible, b.eligible), cmp.Compare(a.job, b.job))
}

// Groups yields every group that has jobs, in an order that means nothing.
func (s *State) Groups() iter.Seq[*Group] {
	return func(yield func(*Group) bool) {
		s.groups.Scan(func(_ string, group countedGroup) bool { return yield(group.Group) })
	}
}

// Queue yields a group's jobs, the longest eligible first.
func (s *State) Queue(group *Group) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for entry := range s.queue.from(queueEntry{group: group.serial}) {
			if entry.group != group.serial || !yield(s.Job(entry.job)) {
				return
			}
		}
	}
}

// NextInQueue returns the job that follows this one in a group's Queue, the first for nil, or nil at the end.
func (s *State) NextInQueue(group *Group, job *Job) *Job {
	for entry := range s.queue.from(queueEntry{group.serial, job.GetEligibleTime(), job.GetId() + 1}) {
		if entry.group == group.serial {
			return s.Job(entry.job)
		}
		break
	}
	return nil
}

// QueueLength returns how many records a group's Queue yields.
func (s *State) QueueLength(group *Group) int { return lookup(&s.groups, group.key).records }

// Claims yields the jobs that wait for attempts that they preempted. They are in no group.
func (s *State) Claims() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for id := range s.claims.all() {
			if !yield(s.Job(id)) {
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

// AppendShape appends the Group.Shape of a job with these fields.
func AppendShape(b []byte, partition string, resources *rpc.Resources, failures Failures) []byte {
	b = appendField(b, partition)
	b = appendField(b, strings.Join(failures.Nodes, ","))
	b = appendField(b, strings.Join(failures.Lacking, ","))
	b, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(b, resources)
	if err != nil {
		panic(fmt.Sprintf("fsm: a job's resources cannot be encoded: %v", err))
	}
	return append(b, 0) // no field of a message begins with a zero
}

func appendField(b []byte, value string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(value))), value...)
}

// groupKey returns the key of a job's group, and the length of the part that is its shape.
func groupKey(job *Job, partition string) (key string, shapeLength int) {
	spec := SpecIn(job.Spec, partition)
	b := AppendShape(make([]byte, 0, 128), partition, spec.Resources, job.Failures())
	shapeLength = len(b)
	b = binary.AppendUvarint(b, uint64(job.Owner.Uid))
	b = binary.AppendUvarint(b, uint64(job.Owner.Group.GetGid()))
	b = appendField(b, job.Owner.Name)
	b = binary.AppendVarint(b, int64(spec.Nice))
	return string(appendField(appendField(b, spec.Account), spec.Qos)), shapeLength
}

func (s *State) reindexQueue(old, job *Job) {
	was, is := old.queued(), job.queued()
	if was && is && old.EligibleTime == job.EligibleTime && old.Spec == job.Spec && old.Retry == job.Retry {
		return
	}
	if was {
		for _, partition := range old.Spec.Partitions {
			s.dequeue(old, partition)
		}
	}
	if is {
		for _, partition := range job.Spec.Partitions {
			s.enqueue(job, partition)
		}
	}
}

func (s *State) enqueue(job *Job, partition string) {
	key, shapeLength := groupKey(job, partition)
	group := lookup(&s.groups, key)
	if group.Group == nil {
		s.groupsMade++
		spec := SpecIn(job.Spec, partition)
		group.Group = &Group{
			Shape: key[:shapeLength], Partition: partition, Resources: spec.Resources, Failures: job.Failures(),
			Owner: job.Owner, Account: spec.Account, QOS: spec.Qos, Nice: spec.Nice,
			key: key, serial: s.groupsMade,
		}
	}
	group.records++
	s.groups.Set(key, group)
	s.queue.set(queueEntry{group.serial, job.EligibleTime, job.Id}, true)
}

func (s *State) dequeue(job *Job, partition string) {
	key, _ := groupKey(job, partition)
	group := lookup(&s.groups, key)
	s.queue.set(queueEntry{group.serial, job.EligibleTime, job.Id}, false)
	if group.records--; group.records > 0 {
		s.groups.Set(key, group)
	} else {
		s.groups.Delete(key)
	}
}
