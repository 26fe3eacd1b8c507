package view

import (
	"bytes"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc"
)

// wireField is one encoded field: all of it, and the content of one that is a string or a message.
type wireField struct {
	number         protowire.Number
	whole, content []byte
}

// fieldsOf yields an encoded message's fields. What is malformed comes last, under the number zero.
func fieldsOf(encoded []byte) iter.Seq[wireField] {
	return func(yield func(wireField) bool) {
		for len(encoded) > 0 {
			number, kind, length := protowire.ConsumeField(encoded)
			if length < 0 {
				yield(wireField{whole: encoded})
				return
			}
			field := wireField{number: number, whole: encoded[:length]}
			if kind == protowire.BytesType {
				field.content, _ = protowire.ConsumeBytes(encoded[protowire.SizeTag(number):])
			}
			encoded = encoded[length:]
			if !yield(field) {
				return
			}
		}
	}
}

func numberOf(message proto.Message, name protoreflect.Name) protowire.Number {
	return message.ProtoReflect().Descriptor().Fields().ByName(name).Number()
}

// nextPageToken finds that field of an encoded ListJobsResponse.
func nextPageToken(encoded []byte) string {
	wanted := numberOf(new(rpc.ListJobsResponse), "next_page_token")
	for field := range fieldsOf(encoded) {
		if field.number == wanted {
			return string(field.content)
		}
	}
	return ""
}

// decodePage is like proto.Unmarshal, except that neighbouring jobs with an equal spec or owner share one copy of it.
// Specs and owners are most of a job's memory, and allocating memory is most of the cost of a long listing.
func decodePage(encoded []byte, page *rpc.ListJobsResponse) error {
	jobsField, specField, ownerField := numberOf(page, "jobs"), numberOf(new(rpc.Job), "spec"), numberOf(new(rpc.Job), "owner")
	var specs reusingDecoder[rpc.JobSpec, *rpc.JobSpec]
	var owners reusingDecoder[rpc.User, *rpc.User]
	var restOfPage, restOfJob []byte
	for entry := range fieldsOf(encoded) {
		if entry.number != jobsField {
			restOfPage = append(restOfPage, entry.whole...)
			continue
		}
		job := new(rpc.Job)
		restOfJob = restOfJob[:0]
		for field := range fieldsOf(entry.content) {
			var err error
			switch field.number {
			case specField:
				job.Spec, err = specs.decode(field.content)
			case ownerField:
				job.Owner, err = owners.decode(field.content)
			default:
				restOfJob = append(restOfJob, field.whole...)
			}
			if err != nil {
				return err
			}
		}
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(restOfJob, job); err != nil {
			return err
		}
		page.Jobs = append(page.Jobs, job)
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(restOfPage, page)
}

// reusingDecoder decodes a series of messages, and returns the last one again for the same bytes.
type reusingDecoder[T any, M interface {
	*T
	proto.Message
}] struct {
	encoded []byte
	last    M
}

func (r *reusingDecoder[T, M]) decode(encoded []byte) (M, error) {
	if r.last != nil && bytes.Equal(encoded, r.encoded) {
		return r.last, nil
	}
	r.encoded, r.last = encoded, new(T)
	return r.last, proto.Unmarshal(encoded, r.last)
}
