package fsm

import (
	"cmp"
	"encoding/binary"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const answerLife = int64(limits.AnswerLife)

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
	richer *Result // nil if the result is only an id, as most are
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
		return a.richer
	}
	return &Result{Id: a.id}
}

func (t *answerTable) len() int { return t.answers.Len() }

func (t *answerTable) save(w *snapshotWriter) {
	for a := range t.answers.All() {
		uid := binary.BigEndian.Uint32(bytesOf(a.key))
		w.write(&Answer{Uid: uid, RequestId: a.key[4:], RequestDigest: a.digest, Time: a.time, Result: a.result()})
	}
}

func (t *answerTable) load(_ *State, encoded []byte) error { return decodeInto(encoded, t.storeAnswer) }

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

func (t *answerTable) storeAnswer(answer *Answer) {
	kept := &keptAnswer{key: answerKey(answer.Uid, answer.RequestId), time: answer.Time, digest: answer.RequestDigest, id: answer.Result.GetId()}
	if proto.Size(answer.Result) != proto.Size(&Result{Id: kept.id}) {
		kept.richer = answer.Result
	}
	t.answers.Add(kept)
	t.answerTimes.Add(answerByTime{kept})
}

// forgetAnswers drops the answers that were given up to a time, as far as one Tick may.
func (t *answerTable) forgetAnswers(until int64) {
	for range tickBudget {
		oldest, ok := t.answerTimes.First()
		if !ok || oldest.time > until {
			return
		}
		t.answers.Delete(oldest.keptAnswer)
		t.answerTimes.Delete(oldest)
	}
}
