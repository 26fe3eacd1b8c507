package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// Query picks jobs from the history.
type Query struct {
	// Reader is the uid of the user who asks.
	Reader uint32
	Filter *rpc.JobFilter
	FromID uint64
	// The window, in nanoseconds since 1970. Zero leaves an end of it open.
	EndedAfter, SubmittedBefore int64
	// Details asks for whole specifications. Without it, jobs may lack their launch data and their dependencies.
	Details bool
	Steps   bool
	// Skip, if it is set, tells the jobs whose rows need not be read.
	Skip func(id uint64) bool
}

// detailParts are the parts that only a query for details reads.
var detailParts = []fsm.PartKind{fsm.PartKind_PART_KIND_LAUNCH, fsm.PartKind_PART_KIND_DEPENDENCIES, fsm.PartKind_PART_KIND_DEPENDENCY_STATES}

// Overlaps reports whether a job, finished or not, existed during the window.
func (q Query) Overlaps(job *fsm.Job) bool {
	return cmp.Or(job.EndTime, fsm.Never) >= q.EndedAfter && job.SubmitTime <= cmp.Or(q.SubmittedBefore, fsm.Never)
}

// A narrowing has the two statements that find the next ids for one kind of query. Values arrive only as parameters,
// lists as JSON.
type narrowing struct {
	// seek goes through an index, and returns up to idSpan ids. Unless that is the index of the ids, it looks at all the
	// entries that match however few it returns.
	seek string
	// walk tests each row among the next idSpan ids, until it has found walkIDs. It is empty if seek does no more than that.
	walk string
}

// idSpan is how many ids one statement deals with.
const idSpan = 10_000

// walkIDs is how many ids one walk returns. A page that is full drops those that it has not used.
const walkIDs = 1000

// narrowBy returns a narrowing, given a condition that uses an index and the same as a test of a row. A plus sign keeps
// SQLite from using a column's index.
func narrowBy(indexed, test string) narrowing {
	const form = "SELECT id FROM jobs WHERE %s AND +finish >= :after AND submit <= :before ORDER BY id LIMIT :most"
	n := narrowing{seek: fmt.Sprintf(form, indexed)}
	if test != "" {
		n.walk = fmt.Sprintf(form, "id >= :from AND id < :from + :span AND ("+test+")")
	}
	return n
}

const inList = " IN (SELECT value FROM json_each(:list))"

var (
	byJobs = narrowBy(`id IN (
		SELECT value FROM json_each(:list) WHERE value >= :from UNION ALL
		SELECT id FROM jobs INDEXED BY by_array WHERE array IS NOT NULL AND array`+inList+` AND id >= :from)`,
		"+id"+inList+" OR +array"+inList)
	byUsers = narrowBy(`id IN (
		SELECT id FROM jobs INDEXED BY by_user WHERE user`+inList+` AND finish >= :after AND +id >= :from UNION ALL
		SELECT id FROM jobs INDEXED BY by_uid WHERE uid IN (SELECT value FROM json_each(:uids)) AND finish >= :after AND +id >= :from)`,
		"+user"+inList+" OR +uid IN (SELECT value FROM json_each(:uids))")
	byNames = narrowBy(`id IN (SELECT id FROM jobs INDEXED BY by_name WHERE name`+inList+` AND finish >= :after AND +id >= :from)`,
		"+name"+inList)
	byWindow = narrowBy("id >= (SELECT min(+id) FROM jobs INDEXED BY by_finish WHERE finish >= :after)", "")
	byID     = narrowBy("id >= :from", "")
)

// narrowing picks the index for the most telling part of the query.
func (q Query) narrowing() (n narrowing, list, uids []byte, err error) {
	switch filter := q.Filter; {
	case len(filter.GetJobs()) > 0:
		ids := make([]uint64, len(filter.Jobs))
		for i, ref := range filter.Jobs {
			ids[i] = min(ref.Id, math.MaxInt64)
		}
		list, err = json.Marshal(ids)
		return byJobs, list, nil, err
	case len(filter.GetNames()) > 0:
		list, err = json.Marshal(filter.Names)
		return byNames, list, nil, err
	case len(filter.GetUsers()) > 0:
		numbers := []uint64{}
		for _, user := range filter.Users {
			if uid, err := strconv.ParseUint(user, 10, 32); err == nil {
				numbers = append(numbers, uid)
			}
		}
		list, err = json.Marshal(filter.Users)
		if err == nil {
			uids, err = json.Marshal(numbers)
		}
		return byUsers, list, uids, err
	case q.FromID == 0 && q.EndedAfter != 0:
		return byWindow, nil, nil, nil
	default:
		return byID, nil, nil, nil
	}
}
