package fsm

import (
	"encoding/binary"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const answerLife = int64(limits.AnswerLife)

// keptAnswer is an Answer without its key. Most results are only an id, and are kept as just that.
type keptAnswer struct {
	time   int64
	digest uint64
	id     uint64
	richer *Result
}

func (a keptAnswer) result() *Result {
	if a.richer != nil {
		return a.richer
	}
	return &Result{Id: a.id}
}

func (a keptAnswer) record(key string) *Answer {
	return &Answer{Uid: binary.BigEndian.Uint32([]byte(key)), RequestId: key[4:], RequestDigest: a.digest, Time: a.time, Result: a.result()}
}

func answerKey(uid uint32, requestID string) string {
	return string(binary.BigEndian.AppendUint32(nil, uid)) + requestID
}

// Answer returns the result that the actor's request got, or nil if none is remembered. If the id
// served for a request with another digest, the result is a refusal. A digest of zero, as every request has
// at cluster version 1, matches any.
func (s *State) Answer(actor *Actor, requestID string, digest uint64) *Result {
	if requestID == "" {
		return nil
	}
	answer, kept := s.answers.Get(answerKey(actor.GetUid(), requestID))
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

func (s *State) storeAnswer(answer *Answer) {
	key := answerKey(answer.Uid, answer.RequestId)
	kept := keptAnswer{time: answer.Time, digest: answer.RequestDigest, id: answer.Result.GetId()}
	if proto.Size(answer.Result) != proto.Size(&Result{Id: kept.id}) {
		kept.richer = answer.Result
	}
	s.answers.Set(key, kept)
	s.answerAges.set(timer{at: answer.Time, name: key}, true)
}

func (s *State) forgetAnswer(age timer) {
	s.answers.Delete(age.name)
	s.answerAges.set(age, false)
}
