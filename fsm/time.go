package fsm

import (
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Never is later than any time. Times in this package are nanoseconds since 1970.
const Never = math.MaxInt64

// Nanos converts a time of the API. An unset one gives zero.
func Nanos(t *timestamppb.Timestamp) int64 {
	return t.GetSeconds()*int64(time.Second) + int64(t.GetNanos())
}

// Timestamp converts a time for the API. Zero and Never give nil.
func Timestamp(nanos int64) *timestamppb.Timestamp {
	if nanos == 0 || nanos == Never {
		return nil
	}
	return timestamppb.New(time.Unix(0, nanos))
}

// Span converts a duration of the API to nanoseconds. An unset one gives zero.
func Span(d *durationpb.Duration) int64 { return int64(d.AsDuration()) }

// Duration converts nanoseconds for the API. Zero gives nil.
func Duration(nanos int64) *durationpb.Duration {
	if nanos == 0 {
		return nil
	}
	return durationpb.New(time.Duration(nanos))
}
