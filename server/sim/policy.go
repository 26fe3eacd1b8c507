package sim

// Policy is a preset of ordinary configuration keys.
type Policy struct{ Name, Summary, Document string }

// Policies returns the presets.
func Policies() []Policy {
	return []Policy{
		{
			"easy", "arrival order, one reserved start, backfill in that order",
			"scheduler: {reservations: 1, backfill: priority}\npriority: {age: 0, fairshare: 0}\n",
		},
		{
			"sjbf", "the same, but backfill takes the shortest time limit first",
			"scheduler: {reservations: 1, backfill: shortest_first}\npriority: {age: 0, fairshare: 0}\n",
		},
		{
			"responsive", "smallest size times limit first; after 12 hours, oldest first",
			"scheduler: {reservations: 1, backfill: shortest_first}\npriority: {age: 0, fairshare: 0, small_area: 10000, small_area_guard: 12h}\n",
		},
	}
}
