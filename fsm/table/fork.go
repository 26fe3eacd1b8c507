package table

import (
	"reflect"
	"sync"
	"unsafe"
)

// container is a Map or a Set.
type container interface {
	// copyOnWrite makes a container that was copied by assignment independent of its original.
	copyOnWrite()
}

// place is where a container lies within a struct.
type place struct {
	offset uintptr
	kind   reflect.Type
}

// placesByType caches placesIn. It maps a reflect.Type to a []place.
var placesByType sync.Map

// Fork returns a copy of a struct in which every [Map] and [Set] can be written to without changing the
// original's. The original's must not be written to afterwards.
//
// Fork finds them by the struct's type, in its fields and in those of the structs that it holds by value. So there
// is no list of them to keep. Whatever the struct holds through a pointer stays shared.
func Fork[S any](original *S) *S {
	kind := reflect.TypeFor[S]()
	places, known := placesByType.Load(kind)
	if !known {
		places, _ = placesByType.LoadOrStore(kind, placesIn(kind, 0))
	}
	forked := *original
	for _, at := range places.([]place) {
		// The fields are not exported, so reflection reaches their methods only by their addresses.
		address := unsafe.Add(unsafe.Pointer(&forked), at.offset)
		reflect.NewAt(at.kind, address).Interface().(container).copyOnWrite()
	}
	return &forked
}

func placesIn(kind reflect.Type, offset uintptr) (places []place) {
	if kind.Kind() != reflect.Struct {
		return nil
	}
	for field := range kind.Fields() {
		places = append(places, placesIn(field.Type, offset+field.Offset)...)
	}
	// A struct that embeds a container has its methods too, but is not one itself.
	if len(places) == 0 && reflect.PointerTo(kind).Implements(reflect.TypeFor[container]()) {
		return []place{{offset, kind}}
	}
	return places
}
