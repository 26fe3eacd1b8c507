package fsm

import (
	"bytes"

	"github.com/quorate/quorate/rpc/limits"
)

// The jobs of a sweep have environments of several kilobytes that differ in one variable. So a job may have its
// environment as a stored one, the base, and an EnvironmentDiff. The leader picks the base when it prepares the
// command, so the log holds only the difference too. A packed environment has a NUL after each NAME=value.

// Environment returns the job's environment, as NAME=value.
func (j *Job) Environment() [][]byte {
	entries := bytes.Split(j.StoredEnvironment().Packed(), []byte{0})
	return entries[:len(entries)-1]
}

// StoredEnvironment is an environment as the state keeps it.
type StoredEnvironment struct {
	Base *Blob
	Diff *EnvironmentDiff // nil if the environment is the base itself
}

// StoredEnvironment returns how the job's environment is kept.
func (j *Job) StoredEnvironment() StoredEnvironment {
	return StoredEnvironment{j.environment, j.environmentDiff()}
}

func (j *Job) environmentDiff() *EnvironmentDiff {
	_, encoded := j.ownParts()
	if len(encoded) == 0 {
		return nil
	}
	return mustDecode(encoded, new(JobRecord)).EnvironmentDiff
}

// Packed returns the whole environment. The caller must not change it.
func (e StoredEnvironment) Packed() []byte {
	if e.Diff == nil {
		return e.Base.Content
	}
	packed := make([]byte, 0, len(e.Base.Content))
	for _, part := range e.Diff.Parts {
		packed = append(packed, e.Base.Content[part.Offset:][:part.Length]...)
		packed = append(packed, part.Added...)
	}
	return packed
}

// fits reports whether a difference, which may be nil, makes an environment of a legal size from a base.
func (d *EnvironmentDiff) fits(base *Blob) bool {
	var size uint64
	for _, part := range d.GetParts() {
		if uint64(part.Offset)+uint64(part.Length) > uint64(len(base.Content)) {
			return false
		}
		size += uint64(part.Length) + uint64(len(part.Added))
	}
	return size <= limits.Environment
}

// DiffEnvironment returns the difference that makes one packed environment from another. It keeps the order of the
// entries, and any repeats. Its cost is linear in the two sizes.
func DiffEnvironment(base, packed []byte) *EnvironmentDiff {
	diff := new(EnvironmentDiff)
	var offsets map[string]int // of the base's entries; made only once the two part ways
	var last *EnvironmentPart
	next := 0 // where in the base the following entry is expected
	for entry := range bytes.SplitAfterSeq(packed, []byte{0}) {
		if len(entry) == 0 {
			break
		}
		offset, found := next, bytes.HasPrefix(base[next:], entry)
		if !found {
			if offsets == nil {
				offsets = entryOffsets(base)
			}
			offset, found = offsets[string(entry)]
		}
		continues := last != nil && len(last.Added) == 0 && offset == next
		if last == nil || found && !continues {
			last = &EnvironmentPart{Offset: uint32(offset)}
			diff.Parts = append(diff.Parts, last)
		}
		if found {
			last.Length += uint32(len(entry))
			next = offset + len(entry)
		} else {
			last.Added = append(last.Added, entry...)
		}
	}
	return diff
}

// entryOffsets returns where each entry of a packed environment begins. The keys share its memory.
func entryOffsets(packed []byte) map[string]int {
	offsets, offset := make(map[string]int, bytes.Count(packed, []byte{0})), 0
	for entry := range bytes.SplitAfterSeq(packed, []byte{0}) {
		offsets[stringOf(entry)] = offset
		offset += len(entry)
	}
	return offsets
}
