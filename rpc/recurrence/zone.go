package recurrence

import (
	"sort"
	"time"

	"github.com/quorate/quorate/rpc"
)

// MaxZoneOffsets bounds the zone of a recurrence. With two changes a year, that lasts for over 30 years.
const MaxZoneOffsets = 64

// Zone returns the offsets of a time's zone, from that time on.
func Zone(from time.Time) []*rpc.ZoneOffset {
	var zone []*rpc.ZoneOffset
	for range 4 * MaxZoneOffsets { // Package time also reports bounds at which the offset stays.
		_, offset := from.Zone()
		if len(zone) == 0 || len(zone) < MaxZoneOffsets && zone[len(zone)-1].SecondsEast != int32(offset) {
			zone = append(zone, &rpc.ZoneOffset{From: from.Unix(), SecondsEast: int32(offset)})
		}
		_, end := from.ZoneBounds()
		if end.IsZero() {
			break
		}
		if !end.After(from) { // It does so on the last day of a leap year.
			end = from.Add(24 * time.Hour)
		}
		from = end
	}
	return zone
}

// ToWall converts seconds since 1970 to the wall clock.
func ToWall(zone []*rpc.ZoneOffset, seconds int64) int64 {
	changes := sort.Search(len(zone)-1, func(i int) bool { return zone[i+1].From > seconds })
	return seconds + offsetAfter(zone, changes)
}

// FromWall is the inverse of ToWall. A time that the clock shows twice is the first. One that it skips, such as 02:30
// when it goes from 02:00 to 03:00, is as far after the change: 03:30.
func FromWall(zone []*rpc.ZoneOffset, wall int64) int64 {
	changes := sort.Search(len(zone)-1, func(i int) bool {
		return zone[i+1].From+int64(max(zone[i].SecondsEast, zone[i+1].SecondsEast)) > wall
	})
	return wall - offsetAfter(zone, changes)
}

func offsetAfter(zone []*rpc.ZoneOffset, changes int) int64 {
	if len(zone) == 0 {
		return 0
	}
	return int64(zone[changes].SecondsEast)
}
