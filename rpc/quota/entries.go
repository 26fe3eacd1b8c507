package quota

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc/limits"
)

// CountEntries returns how many messages and entries of lists an encoded message holds. Two bytes can decode to a struct of
// hundreds, so this says more of its cost than its size does. Lists of numbers are counted apart, in bytes, of which each number
// takes at least one. It stops once past limits.Entries, and leaves what is malformed for Unmarshal to find.
func CountEntries(wire []byte, message protoreflect.MessageDescriptor) (entries, packed int) {
	var count entryCount
	count.add(wire, message)
	return count.entries, count.packed
}

type entryCount struct{ entries, packed int }

func (c *entryCount) add(wire []byte, message protoreflect.MessageDescriptor) {
	for len(wire) > 0 && c.entries <= limits.Entries {
		number, kind, length := protowire.ConsumeField(wire)
		if length < 0 {
			return
		}
		field, content := message.Fields().ByNumber(number), []byte(nil)
		if kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(wire)
			content, _ = protowire.ConsumeBytes(wire[tag:])
		}
		wire = wire[length:]
		switch {
		case field == nil:
		case field.Message() != nil:
			c.entries++
			c.add(content, field.Message())
		case field.IsPacked() && content != nil:
			c.packed += len(content)
		case field.IsList():
			c.entries++
		}
	}
}
