package peer

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Chunk is the most input or output that a step puts in one message. With its other fields the message
// fits gRPC's pooled buffers of 32 KiB. The next size is 1 MiB, all of which is zeroed at each use.
const Chunk = 32<<10 - 64

// ShallowCopy returns a message whose own fields can be set, and which shares their bytes and messages.
func ShallowCopy[Message proto.Message](original Message) Message {
	shallow := original.ProtoReflect().New()
	original.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		shallow.Set(field, value)
		return true
	})
	copied, _ := shallow.Interface().(Message) // New keeps the type
	return copied
}
