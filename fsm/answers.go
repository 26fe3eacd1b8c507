package fsm

import (
	"encoding/binary"
	"time"
)

// answerLife is how long a repeat of a request gets the first answer.
const answerLife = int64(time.Hour)

func answerKey(uid uint32, requestID string) string {
	return string(binary.BigEndian.AppendUint32(nil, uid)) + requestID
}

// Answer returns the result that the actor's request got, or nil if none is remembered.
func (s *State) Answer(actor *Actor, requestID string) *Result {
	if requestID == "" {
		return nil
	}
	return lookup(&s.answers, answerKey(actor.GetUid(), requestID)).GetResult()
}

func (s *State) storeAnswer(answer *Answer) {
	key := answerKey(answer.Uid, answer.RequestId)
	s.answers.Set(key, answer)
	s.answerAges.set(timer{at: answer.Time, name: key}, true)
}

func (s *State) forgetAnswer(age timer) {
	s.answers.Delete(age.name)
	s.answerAges.set(age, false)
}
