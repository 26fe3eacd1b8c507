package fsm

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// A job keeps most of its fields in protobuf's encoding. An encoded message is a sequence of fields, so it can be
// cut into parts, and the parts joined again, without decoding any of them.

// wireField is one top-level field of an encoded message.
type wireField struct {
	number  protowire.Number
	whole   []byte // with its tag
	content []byte // of a string or a message
}

// cutField returns the first field of an encoded message and the rest. The field's number is zero if there is
// none, or if it is malformed.
func cutField(encoded []byte) (wireField, []byte) {
	// Most fields have one byte for their tag and one for their length. A listing cuts dozens for each job.
	if len(encoded) >= 2 && encoded[0]|encoded[1] < 0x80 && encoded[0] >= 1<<3 {
		number, kind := protowire.DecodeTag(uint64(encoded[0]))
		if end := 2 + int(encoded[1]); kind == protowire.BytesType && end <= len(encoded) {
			return wireField{number, encoded[:end], encoded[2:end]}, encoded[end:]
		}
	}
	number, kind, tagLength := protowire.ConsumeTag(encoded)
	if tagLength < 0 {
		return wireField{}, encoded
	}
	var content []byte
	var length int
	if kind == protowire.BytesType {
		content, length = protowire.ConsumeBytes(encoded[tagLength:])
	} else {
		length = protowire.ConsumeFieldValue(number, kind, encoded[tagLength:])
	}
	if length < 0 {
		return wireField{}, encoded
	}
	return wireField{number, encoded[:tagLength+length], content}, encoded[tagLength+length:]
}

// wireFields yields the fields of a message whose encoding is known to be well formed.
func wireFields(encoded []byte) iter.Seq[wireField] {
	return func(yield func(wireField) bool) {
		for {
			field, rest := cutField(encoded)
			if field.number == 0 || !yield(field) {
				return
			}
			encoded = rest
		}
	}
}

var errMalformed = errors.New("a field is malformed")

// checkWire fails unless wireFields would yield the whole of an encoded message.
func checkWire(encoded []byte) error {
	left := len(encoded)
	for field := range wireFields(encoded) {
		left -= len(field.whole)
	}
	if left > 0 {
		return errMalformed
	}
	return nil
}

// merge returns the content of a message field that has occurred once more, as protobuf would read it. It copies
// nothing for the first time, when before is nil.
func merge(before, content []byte) []byte {
	if before == nil {
		return content
	}
	return slices.Concat(before, content)
}

// joinFields appends the fields of several parts of one message, in order of number. That is the order in which
// protobuf itself writes them, so controllers that compare their snapshots find the same bytes.
func joinFields(to []byte, parts ...[]byte) []byte {
	for {
		next, lowest := -1, protowire.Number(math.MaxInt32)
		for i, part := range parts {
			number, _, length := protowire.ConsumeTag(part)
			if length > 0 && number < lowest {
				next, lowest = i, number
			}
		}
		if next < 0 {
			return to
		}
		field, rest := cutField(parts[next])
		to, parts[next] = append(to, field.whole...), rest
	}
}

// appendField appends a field whose content is a string or an encoded message.
func appendField(to []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), content)
}

// must stops the controller at an error in encoding or decoding what is in the state. All of that was decoded once
// before it was stored, so such an error is a broken invariant.
func must(err error) {
	if err != nil {
		panic(fmt.Sprintf("fsm: a stored message cannot be encoded or decoded: %v", err))
	}
}

// mustEncode appends a message that is in the state, or in a command.
func mustEncode(to []byte, message proto.Message) []byte {
	to, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(to, message)
	must(err)
	return to
}

// mustDecode reads a message that the state has kept encoded.
func mustDecode[M proto.Message](encoded []byte, message M) M {
	must(proto.Unmarshal(encoded, message))
	return message
}

// bytesOf returns a string's bytes without copying them. They must not be changed. The state keeps encodings
// as strings, which are a word smaller than slices and can be compared.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// stringOf is the reverse of bytesOf, for bytes that lie within such a string.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
