package schema

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc"
)

// Since returns the cluster version that brought a field, or zero if it is not marked.
func Since(field protoreflect.FieldDescriptor) uint32 {
	return proto.GetExtension(field.Options(), rpc.E_Since).(uint32)
}

// ValueSince returns the cluster version that brought a value of an enum, or zero if it is not marked.
func ValueSince(value protoreflect.EnumValueDescriptor) uint32 {
	return proto.GetExtension(value.Options(), rpc.E_ValueSince).(uint32)
}

// Editable reports whether an update may replace a field of a job, with all that the field holds.
func Editable(field protoreflect.FieldDescriptor) bool {
	return proto.GetExtension(field.Options(), rpc.E_Editable).(bool)
}

// Trim removes, at any depth, the fields that this build does not know and those that came after a
// cluster version.
func Trim(message proto.Message, version uint32) { trim(message.ProtoReflect(), version) }

func trim(message protoreflect.Message, version uint32) {
	if len(message.GetUnknown()) > 0 {
		message.SetUnknown(nil)
	}
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case Since(field) > version:
			message.Clear(field)
		case field.Message() == nil || field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, entry protoreflect.Value) bool {
				trim(entry.Message(), version)
				return true
			})
		case field.IsList():
			for i := range value.List().Len() {
				trim(value.List().Get(i).Message(), version)
			}
		default:
			trim(value.Message(), version)
		}
		return true
	})
}
