package fsm

import (
	"encoding/binary"
	"time"

	"google.golang.org/protobuf/proto"
)

// answerLife is how long a repeat of a request gets the first answer.
const answerLife = int64(time.Hour)

// keptAnswer is an Answer without its key. Most results are only an id, and are kept as just that.
type keptAnswer struct {
	time   int64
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
	return &Answer{Uid: binary.BigEndian.Uint32([]byte(key)), RequestId: key[4:], Time: a.time, Result: a.result()}
}

func answerKey(uid uint32, requestID string) string {
	return string(binary.BigEndian.AppendUint32(nil, uid)) + requestID
}

// Answer returns the result that the actor's request got, or nil if none is remembered.
func (s *State) Answer(actor *Actor, requestID string) *Result {
	if requestID == "" {
		return nil
	}
	if answer, kept := s.answers.Get(answerKey(actor.GetUid(), requestID)); kept {
		return answer.result()
	}
	return nil
}

func (s *State) storeAnswer(answer *Answer) {
	key := answerKey(answer.Uid, answer.RequestId)
	kept := keptAnswer{time: answer.Time, id: answer.Result.GetId()}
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
