package fsm

import (
	"cmp"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm/table"
)

// cronEntryBytes is what an entry takes up beside its encoding.
const cronEntryBytes = 1024

// crontabTable has each user's table of recurring jobs. crontab.go has the rules that change it.
type crontabTable struct {
	crontabs table.Map[uint32, *Crontab] // by uid
	// unqueued holds the tables in which some entry has no job, by when the leader is to queue one.
	unqueued table.Set[crontabAt]
}

type crontabAt struct {
	at  int64
	uid uint32
}

func (a crontabAt) Compare(b crontabAt) int {
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.uid, b.uid))
}

func (t *crontabTable) len() int { return t.crontabs.Len() }

func (t *crontabTable) save(w *snapshotWriter) { writeAll(w, t.crontabs.Values()) }

func (t *crontabTable) load(s *State, encoded []byte) error {
	return decodeInto(encoded, func(tab *Crontab) { s.storeCrontab(tab.Uid, tab) })
}

// storeCrontab replaces a user's table, or removes it if the new one is nil.
func (s *State) storeCrontab(uid uint32, tab *Crontab) {
	old := s.Crontab(uid)
	table.SetOrDelete(&s.crontabs, uid, tab)
	table.Reindex(&s.unqueued, old, tab, unqueuedEntry)
	s.addStorage(uid, storageUse{bytes: tab.bytes() - old.bytes()})
}

func unqueuedEntry(tab *Crontab) (crontabAt, bool) {
	at := int64(Never)
	for _, entry := range tab.Entries {
		if entry.JobId == 0 {
			at = min(at, entry.RetryTime)
		}
	}
	return crontabAt{at, tab.Uid}, at != Never
}

// bytes returns what a table, which may be nil, counts for against its user's quota.
func (tab *Crontab) bytes() int64 {
	return int64(proto.Size(tab) + cronEntryBytes*len(tab.GetEntries()))
}

// edit returns a copy of the table whose fields and list of entries may be set.
func (tab *Crontab) edit() *Crontab {
	tab = table.Edit(tab)
	tab.Entries = slices.Clone(tab.Entries)
	return tab
}

// editEntry replaces an entry of an edited table with a copy whose fields may be set, and returns that.
func (tab *Crontab) editEntry(place int) *CronEntry {
	tab.Entries[place] = table.Edit(tab.Entries[place])
	return tab.Entries[place]
}

// Crontab returns a user's table, or nil.
func (t *crontabTable) Crontab(uid uint32) *Crontab { return t.crontabs.Get(uid) }

// cronEntryOf returns the table and the place of the entry that a job is the present run of. The place is -1 if there is none.
func (t *crontabTable) cronEntryOf(job *Job) (tab *Crontab, place int) {
	tab = t.Crontab(job.Owner.Uid)
	return tab, slices.IndexFunc(tab.GetEntries(), func(entry *CronEntry) bool { return entry.JobId == job.Id })
}

// NextCronQueueing returns when the leader is next to queue the run of some entry, or Never.
func (t *crontabTable) NextCronQueueing() int64 {
	if first, ok := t.unqueued.First(); ok {
		return first.at
	}
	return Never
}

// CrontabsToQueue yields the tables in which some entry NeedsRun.
func (t *crontabTable) CrontabsToQueue(now int64) iter.Seq[*Crontab] {
	return func(yield func(*Crontab) bool) {
		for item := range t.unqueued.All() {
			if item.at > now || !yield(t.Crontab(item.uid)) {
				return
			}
		}
	}
}

// NeedsRun reports whether the leader is to queue the entry's next run now.
func (e *CronEntry) NeedsRun(now int64) bool { return e.JobId == 0 && e.RetryTime <= now }
