package fsm

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const answerLife = int64(limits.AnswerLife)

// An answer that is longer than shortAnswer lists jobs. Once a user has mostLongAnswers bytes of those, further ones are
// kept without their details.
const shortAnswer, mostLongAnswers = 256, 4 << 20

// answerTable has the results of recent requests. A client that heard no answer repeats its request with the same
// id, and gets the result from here instead of a second effect.
type answerTable struct {
	answers     table.Set[*keptAnswer]
	answerTimes table.Set[answerByTime]
}

// keptAnswer is an Answer in less memory. There is one for each job that sbatch has submitted in the last hour.
type keptAnswer struct {
	key    string // the uid and the request's id
	time   int64
	digest uint64
	id     uint64
	richer *string // the encoded Result; nil if that is only an id, as most are
}

func (a *keptAnswer) Compare(b *keptAnswer) int { return strings.Compare(a.key, b.key) }

type answerByTime struct{ *keptAnswer }

func (a answerByTime) Compare(b answerByTime) int {
	if a.time != b.time {
		return cmp.Compare(a.time, b.time)
	}
	return strings.Compare(a.key, b.key)
}

func answerKey(uid uint32, requestID string) string {
	return string(binary.BigEndian.AppendUint32(nil, uid)) + requestID
}

func (a *keptAnswer) result() *Result {
	if a.richer != nil {
		return mustDecode(bytesOf(*a.richer), new(Result))
	}
	return &Result{Id: a.id}
}

func (a *keptAnswer) uid() uint32 { return binary.BigEndian.Uint32(bytesOf(a.key)) }

// use returns what the answer takes up, times one or minus one.
func (a *keptAnswer) use(sign int64) storageUse {
	use := storageUse{bytes: sign * int64(answerBytes+len(a.key))}
	if a.richer != nil {
		size := sign * int64(len(*a.richer))
		use.bytes += size
		if len(*a.richer) > shortAnswer {
			use.longAnswers = size
		}
	}
	return use
}

func (t *answerTable) len() int { return t.answers.Len() }

func (t *answerTable) save(w *snapshotWriter) {
	for a := range t.answers.All() {
		w.write(&Answer{Uid: a.uid(), RequestId: a.key[4:], RequestDigest: a.digest, Time: a.time, Result: a.result()})
	}
}

func (t *answerTable) load(s *State, encoded []byte) error { return decodeInto(encoded, s.storeAnswer) }

// Answer returns the result that the actor's request got, or nil if none is remembered. If the id
// served for a request with another digest, the result is a refusal. A digest of zero, as every request has
// at cluster version 1, matches any.
func (t *answerTable) Answer(actor *Actor, requestID string, digest uint64) *Result {
	if requestID == "" {
		return nil
	}
	answer, kept := t.answers.Get(&keptAnswer{key: answerKey(actor.GetUid(), requestID)})
	switch {
	case !kept:
		return nil
	case digest != 0 && answer.digest != 0 && digest != answer.digest:
		return refuse(rpc.Problem_PROBLEM_INVALID_VALUE, "request_id",
			"the request id %q has been used for a different request; only an exact repeat may share an id", requestID)
	default:
		return answer.result()
	}
}

// worthKeeping reports whether a repeat of a request is to get this result. If not, the repeat is decided again.
func (s *State) worthKeeping(cmd *Command, result *Result) bool {
	switch control := cmd.GetControlJobs(); {
	case result.Failure != nil:
		return false
	case s.AtVersion1() || result.Unfinished || result.Jobs.GetChanged() > 0:
		return true
	case control != nil && namesNoJob(control.Filter, result.Jobs):
		return false
	case slices.ContainsFunc(result.Submissions, func(s *rpc.Submission) bool { return s.JobId != 0 }):
		return true
	case control != nil, cmd.GetSubmitMany() != nil, cmd.GetRevokeTokens() != nil: // The quota does not refuse these, so it stops their answers.
		return cmd.Actor.Admin || !s.atQuota(cmd.Actor.Uid)
	default:
		return true
	}
}

// namesNoJob reports whether a filter names jobs, and the results show that none of them exists.
func namesNoJob(filter *rpc.JobFilter, results *rpc.JobResults) bool {
	known := func(f *rpc.JobFailure) bool { return f.Failure.Problem != rpc.Problem_PROBLEM_UNKNOWN_JOB }
	return len(filter.Jobs) > 0 && len(results.Failures) == len(filter.Jobs) && !slices.ContainsFunc(results.Failures, known)
}

// keepAnswer stores a new answer, within the bound on long ones.
func (s *State) keepAnswer(answer *Answer) {
	size := int64(proto.Size(answer.Result))
	if size > shortAnswer && s.storage.Get(answer.Uid).longAnswers+size > mostLongAnswers && !s.AtVersion1() {
		answer.Result = withoutDetails(answer.Result)
	}
	s.storeAnswer(answer)
}

// withoutDetails returns a result that has every id and count, but only the first failure of each kind in full.
func withoutDetails(result *Result) *Result {
	short, seen := table.Edit(result), map[rpc.Problem]bool{}
	first := func(failure *rpc.Failure) bool {
		was := seen[failure.Problem]
		seen[failure.Problem] = true
		return !was
	}
	if result.Jobs != nil {
		short.Jobs = &rpc.JobResults{Changed: result.Jobs.Changed}
		for _, failed := range result.Jobs.Failures {
			if first(failed.Failure) {
				ref := &rpc.JobRef{Id: failed.Job.GetId(), Tasks: failed.Job.GetTasks()[:min(len(failed.Job.GetTasks()), 1)]}
				short.Jobs.Failures = append(short.Jobs.Failures, &rpc.JobFailure{Job: ref, Failure: failed.Failure})
			}
		}
	}
	short.Submissions = slices.Clone(result.Submissions)
	for i, submission := range short.Submissions {
		if failure := submission.Failure; failure != nil && !first(failure) {
			short.Submissions[i] = &rpc.Submission{Failure: &rpc.Failure{Problem: failure.Problem}}
		}
	}
	return short
}

func (s *State) storeAnswer(answer *Answer) {
	kept := &keptAnswer{key: answerKey(answer.Uid, answer.RequestId), time: answer.Time, digest: answer.RequestDigest, id: answer.Result.GetId()}
	if proto.Size(answer.Result) != proto.Size(&Result{Id: kept.id}) {
		kept.richer = new(string(mustEncode(nil, answer.Result)))
	}
	s.answers.Add(kept)
	s.answerTimes.Add(answerByTime{kept})
	s.addStorage(answer.Uid, kept.use(+1))
}

// finishAnswer gives a request that was unfinished its outcome.
func (t *txn) finishAnswer(uid uint32, requestID string, result *Result) {
	if unfinished := t.forgetAnswer(uid, requestID); unfinished != nil {
		t.keepAnswer(&Answer{Uid: uid, RequestId: requestID, RequestDigest: unfinished.digest, Time: t.now, Result: result})
	}
}

// forgetAnswer drops a request's answer, and returns it or nil.
func (s *State) forgetAnswer(uid uint32, requestID string) *keptAnswer {
	answer, kept := s.answers.Get(&keptAnswer{key: answerKey(uid, requestID)})
	if kept {
		s.dropAnswer(answer)
	}
	return answer
}

func (s *State) dropAnswer(answer *keptAnswer) {
	s.answers.Delete(answer)
	s.answerTimes.Delete(answerByTime{answer})
	s.addStorage(answer.uid(), answer.use(-1))
}

// forgetAnswers drops the answers that were given up to a time, as far as one Tick may.
func (s *State) forgetAnswers(until int64) {
	for range tickBudget {
		oldest, ok := s.answerTimes.First()
		if !ok || oldest.time > until {
			return
		}
		s.dropAnswer(oldest.keptAnswer)
	}
}
