package fsm

import (
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/rpc"
)

// maxJobEvents is how many events a job keeps. One that is preempted for ever must not grow for ever.
const maxJobEvents = 256

// The numbers of two fields of rpc.JobEvent.
const eventKindField, eventDetailField protowire.Number = 2, 4

// Events returns the job's first event and its latest ones, oldest first. It decodes them.
func (j *Job) Events() []*rpc.JobEvent { return mustDecode(bytesOf(j.events), new(JobRecord)).Events }

// LastDetail returns the particulars of the job's latest event of a kind, or "". It is fast enough for a listing.
func (j *Job) LastDetail(kind rpc.JobEventKind) string {
	var last []byte
	for event := range wireFields(bytesOf(j.events)) {
		var detail []byte
		matches := false
		for field := range wireFields(event.content) {
			switch field.number {
			case eventKindField:
				value, _ := protowire.ConsumeVarint(field.whole[protowire.SizeTag(eventKindField):])
				matches = value == uint64(kind)
			case eventDetailField:
				detail = field.content
			}
		}
		if matches {
			last = detail
		}
	}
	return stringOf(last)
}

// addEvent appends an event to an edited job. At the limit it drops the oldest one after the submission.
func (j *Job) addEvent(event *rpc.JobEvent) {
	count := 0
	for range wireFields(bytesOf(j.events)) {
		count++
	}
	if count >= maxJobEvents {
		submission, rest := cutField(bytesOf(j.events))
		_, rest = cutField(rest)
		j.events = stringOf(submission.whole) + stringOf(rest)
	}
	var buffer [128]byte
	j.events += string(appendField(buffer[:0], recordEventsField, mustEncode(nil, event)))
}

// record adds an event to an edited job, naming the user who gave the command, if any. Saving the job publishes it.
func (t *txn) record(job *Job, kind rpc.JobEventKind, detail string) {
	detail = strings.ToValidUTF8(detail, "\uFFFD") // Protobuf encodes no other string.
	event := &rpc.JobEvent{Time: t.stamp, Kind: kind, Actor: t.actor.GetName(), Detail: detail}
	job.addEvent(event)
	t.recorded = append(t.recorded, event)
}
