package schema

import (
	"fmt"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Need is the lowest cluster version that knows everything in a message.
type Need struct {
	Version uint32
	Cause   protoreflect.FullName // a field or a value that came with that version
}

func (n *Need) raise(to Need) {
	if to.Version > n.Version {
		*n = to
	}
}

// UnknownFieldError says that a message holds a field that this build does not know.
type UnknownFieldError struct {
	Message protoreflect.FullName
	Number  protowire.Number
}

func (e *UnknownFieldError) Error() string {
	return fmt.Sprintf("%s has the unknown field %d", e.Message, e.Number)
}

// Needs returns what an encoded message of this type needs. Decode the message first: that bounds its depth.
//
// It reads the encoding, since reflection over the decoded message would cost more than decoding it did.
func Needs(message protoreflect.MessageDescriptor, encoded []byte) (Need, error) {
	var need Need
	err := tableOf(message).scan(encoded, &need)
	return need, err
}

// table holds the marks of one type of message.
type table struct {
	name   protoreflect.FullName
	fields map[protowire.Number]*fieldMarks
}

type fieldMarks struct {
	need     Need
	wireType protowire.Type // of one value
	list     bool
	message  *table
	values   map[protoreflect.EnumNumber]Need
}

var tables sync.Map // of *table, by protoreflect.MessageDescriptor

func tableOf(message protoreflect.MessageDescriptor) *table {
	known, ok := tables.Load(message)
	if !ok {
		known, _ = tables.LoadOrStore(message, newTable(message, map[protoreflect.FullName]*table{}))
	}
	return known.(*table)
}

func newTable(message protoreflect.MessageDescriptor, made map[protoreflect.FullName]*table) *table {
	if t := made[message.FullName()]; t != nil {
		return t
	}
	t := &table{name: message.FullName(), fields: map[protowire.Number]*fieldMarks{}}
	made[t.name] = t
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		marks := &fieldMarks{need: Need{Since(field), field.FullName()}, wireType: wireTypeOf(field.Kind()), list: field.IsList()}
		if field.Message() != nil {
			marks.message = newTable(field.Message(), made)
		}
		if enum := field.Enum(); enum != nil {
			marks.values = map[protoreflect.EnumNumber]Need{}
			for j := range enum.Values().Len() {
				value := enum.Values().Get(j)
				marks.values[value.Number()] = Need{ValueSince(value), value.FullName()}
			}
		}
		t.fields[field.Number()] = marks
	}
	return t
}

func wireTypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	default:
		return protowire.VarintType
	}
}

func (t *table) scan(encoded []byte, need *Need) error {
	for len(encoded) > 0 {
		number, wireType, tagLength := protowire.ConsumeTag(encoded)
		if tagLength < 0 {
			return protowire.ParseError(tagLength)
		}
		length := protowire.ConsumeFieldValue(number, wireType, encoded[tagLength:])
		if length < 0 {
			return protowire.ParseError(length)
		}
		content := encoded[tagLength : tagLength+length]
		encoded = encoded[tagLength+length:]

		// Protobuf takes a known number with another wire type for an unknown field, unless it is a packed list.
		field := t.fields[number]
		if field == nil || wireType != field.wireType && (!field.list || wireType != protowire.BytesType) {
			return &UnknownFieldError{t.name, number}
		}
		need.raise(field.need)
		if wireType == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(content)
		}
		if field.values != nil {
			field.scanValues(content, need)
		}
		if field.message != nil {
			if err := field.message.scan(content, need); err != nil {
				return err
			}
		}
	}
	return nil
}

// scanValues reads one value of an enum, or a packed list of them. A number without a name needs nothing:
// protobuf keeps it as it is, and a release that has a name for it has also marked it.
func (f *fieldMarks) scanValues(content []byte, need *Need) {
	for {
		number, length := protowire.ConsumeVarint(content)
		if length < 0 {
			return
		}
		need.raise(f.values[protoreflect.EnumNumber(number)])
		content = content[length:]
	}
}
