package table

import "reflect"

// Edit returns a shallow copy of a protobuf message, or an empty message for nil. The copy's own fields may be set.
// What they point to is still shared, which proto.Clone would copy too. A plain assignment would not do: it would
// read the message's private fields, to which another goroutine writes while it encodes the message.
func Edit[M any](record *M) *M {
	copied := new(M)
	if record == nil {
		return copied
	}
	from, to := reflect.ValueOf(record).Elem(), reflect.ValueOf(copied).Elem()
	for i := range to.NumField() {
		if field := to.Field(i); field.CanSet() {
			field.Set(from.Field(i))
		}
	}
	return copied
}

// AppendLatest returns a new slice of the items and one more. Beyond the limit, it drops the oldest.
func AppendLatest[T any](items []T, item T, limit int) []T {
	kept := items[max(0, len(items)+1-limit):]
	return append(append(make([]T, 0, len(kept)+1), kept...), item)
}
