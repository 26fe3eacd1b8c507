package api

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/server/validate"
)

const (
	// recentEnvironments is how many of a user's latest jobs may lend a base. So many sweeps can be interleaved.
	recentEnvironments = 8
	// smallDiff is a size in bytes at which a difference is not worth improving on.
	smallDiff = 96
)

// environmentSharer decides how each of one user's new environments is stored: whole, or as a difference from
// one that the state has.
//
// A base stays for as long as any job differs from it, and it may hold a secret that those jobs lack. So a base is
// always the same user's, and new jobs use it only while its own job is in the state. Otherwise a chain of similar jobs
// could keep it for ever.
type environmentSharer struct {
	view   *fsm.State
	owner  *rpc.User
	recent []fsm.StoredEnvironment // the latest first; nil until it is needed
}

// store returns how a job's packed environment is to be stored, and remembers that for the call's next job.
func (s *environmentSharer) store(packed []byte, spec *rpc.JobSpec) fsm.StoredEnvironment {
	stored := fsm.StoredEnvironment{Base: fsm.NewBlob(packed)}
	// Each task of an array would get a copy of a difference, and cluster version 1 has no field for one.
	if s.view.Blob(stored.Base.Hash) != nil || spec.Array != nil || s.view.AtVersion1() {
		return stored
	}
	if s.recent == nil {
		s.recent = s.recentInState()
	}
	if shared, worthwhile := s.asDiff(stored.Base); worthwhile {
		stored = shared
	}
	s.recent = slices.Insert(s.recent[:min(len(s.recent), recentEnvironments-1)], 0, stored)
	return stored
}

// recentInState returns the environments of the user's latest jobs, except those whose base has lost its own job.
func (s *environmentSharer) recentInState() (recent []fsm.StoredEnvironment) {
	for job := range s.view.LatestJobsOf(s.owner) {
		recent = append(recent, job.StoredEnvironment())
		if len(recent) == recentEnvironments {
			break
		}
	}
	return slices.DeleteFunc(recent, func(e fsm.StoredEnvironment) bool { return !s.view.UsedWhole(e.Base) })
}

// asDiff returns an environment as its smallest difference from a recent base, and whether to store it that way.
func (s *environmentSharer) asDiff(whole *fsm.Blob) (best fsm.StoredEnvironment, worthwhile bool) {
	packed := whole.Content
	// A far larger environment is not compared, so that the work stays in proportion to the request.
	nearInSize := func(other []byte) bool { return len(other) <= 2*len(packed) }
	bestSize := len(packed) / 2
	var tried []*fsm.Blob
	for _, recent := range s.recent {
		if bytes.Equal(recent.Base.Hash, whole.Hash) {
			return best, false // An earlier job of this call brings it whole.
		}
		if slices.Contains(tried, recent.Base) || !nearInSize(recent.Base.Content) {
			continue
		}
		tried = append(tried, recent.Base)
		diff := fsm.DiffEnvironment(recent.Base.Content, packed)
		if size := proto.Size(diff); size < bestSize {
			best, bestSize = fsm.StoredEnvironment{Base: recent.Base, Diff: diff}, size
		}
		if best.Diff != nil && bestSize <= smallDiff {
			return best, true
		}
	}
	if best.Diff == nil {
		return best, false
	}
	// If it is much nearer to a recent job's environment than to any base, a new sweep has begun. Stored whole, it
	// becomes the base of that sweep's later jobs.
	for _, recent := range s.recent {
		if recent.Diff == nil {
			continue
		}
		other := recent.Packed()
		if nearInSize(other) && 2*proto.Size(fsm.DiffEnvironment(other, packed)) < bestSize {
			return best, false
		}
	}
	return best, true
}

// packEnvironment joins the entries, with a NUL after each.
func packEnvironment(entries [][]byte) ([]byte, *rpc.Failure) {
	size := len(entries)
	for i, entry := range entries {
		if bytes.IndexByte(entry, '=') < 1 || bytes.IndexByte(entry, 0) >= 0 {
			return nil, invalid.Refuse("environment", "entry %d of the environment is not NAME=value without NUL bytes", i+1)
		}
		size += len(entry)
	}
	if size > limits.Environment {
		return nil, validate.TooLarge("environment", "the environment", limits.Environment)
	}
	packed := make([]byte, 0, size)
	for _, entry := range entries {
		packed = append(append(packed, entry...), 0)
	}
	return packed, nil
}
