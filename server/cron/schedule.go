package cron

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"time"

	robfig "github.com/robfig/cron/v3"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

var shortcuts = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0", "@daily": "0 0 * * *",
	"@midnight": "0 0 * * *", "@hourly": "0 * * * *", "@elevenses": "0 11 * * *", "@fika": "0 15 * * *", "@teatime": "0 16 * * *",
}

// The fields, in the order in which they are written.
const (
	minute = iota
	hour
	dayOfMonth
	month
	dayOfWeek
)

var fields = [...]struct {
	name, values string
	option       robfig.ParseOption
}{
	minute:     {"minute", "0 to 59", robfig.Minute},
	hour:       {"hour", "0 to 23", robfig.Hour},
	dayOfMonth: {"day of the month", "1 to 31", robfig.Dom},
	month:      {"month", "1 to 12, or jan to dec", robfig.Month},
	dayOfWeek:  {"day of the week", "0 to 7, or sun to sat", robfig.Dow},
}

const (
	// starred is the library's mark on a field of days that does not restrict them by itself.
	starred   = 1 << 63
	everyHour = 1<<24 - 1
	sunday    = 7
)

// Schedule is when an entry runs.
type Schedule struct{ wall *robfig.SpecSchedule }

// Parse reads cron's five fields, or a word such as @daily.
func Parse(text string) (Schedule, error) {
	if strings.HasPrefix(text, "@") {
		spelt, known := shortcuts[strings.ToLower(text)]
		if !known {
			return Schedule{}, fmt.Errorf("%.40q is none of @yearly, @annually, @monthly, @weekly, @daily, @midnight, @hourly, @elevenses, @fika and @teatime", text)
		}
		text = spelt
	}
	words := strings.Fields(text)
	if len(words) != len(fields) {
		return Schedule{}, errors.New("a schedule has five fields: the minute, the hour, the day of the month, the month and the day of the week")
	}
	var sets [len(fields)]uint64
	for field, word := range words {
		for item := range strings.SplitSeq(word, ",") {
			set := parseItem(field, item)
			if set == 0 {
				return Schedule{}, fmt.Errorf("%.40q is no %s: that takes %s, as in *, 1,5, 1-5 or */2", word, fields[field].name, fields[field].values)
			}
			sets[field] |= set
		}
		if word[0] == '*' { // As in cron, even with a step.
			sets[field] |= starred
		}
	}
	wall := &robfig.SpecSchedule{
		Second: 1, Minute: sets[minute], Hour: sets[hour], Dom: sets[dayOfMonth], Month: sets[month], Dow: sets[dayOfWeek], Location: time.UTC,
	}
	return Schedule{wall}, nil
}

// parseItem returns a bit for each value that one item of a list stands for, or zero if it is malformed.
func parseItem(field int, item string) uint64 {
	span, step, stepped := strings.Cut(item, "/")
	from, to, _ := strings.Cut(span, "-")
	size, err := strconv.ParseUint(step, 10, 8)
	switch {
	case strings.ContainsAny(item, "?=@"), from == "*" && span != "*", stepped && err != nil: // The library takes more than cron does.
		return 0
	case field != dayOfWeek:
		return parseWithLibrary(field, item)
	case item == "7", item == "7-7":
		return 1 << time.Sunday
	case to != "7" && !strings.EqualFold(to, "sun"), to != "7" && parseWithLibrary(field, from) == 1<<time.Sunday:
		return parseWithLibrary(field, item)
	}
	// The library knows Sunday only as the first day.
	set := parseWithLibrary(field, from+"-6"+item[len(span):])
	if set != 0 && uint64(sunday-bits.TrailingZeros64(set))%max(size, 1) == 0 {
		set |= 1 << time.Sunday
	}
	return set
}

func parseWithLibrary(field int, item string) uint64 {
	parsed, err := robfig.NewParser(fields[field].option).Parse(item)
	if err != nil {
		return 0
	}
	s := parsed.(*robfig.SpecSchedule)
	return [...]uint64{s.Minute, s.Hour, s.Dom, s.Month, s.Dow}[field] &^ starred
}

// Next returns the schedule's first time after another. It fails if none comes, as on the 30th of February.
func (s Schedule) Next(zone []*rpc.ZoneOffset, after time.Time) (time.Time, error) {
	next := s.nextOnce
	if s.wall.Hour&everyHour == everyHour {
		next = s.nextAtPace
	}
	seconds, found := next(zone, after.Unix())
	if !found {
		return time.Time{}, errors.New("the schedule names no day that will come")
	}
	return time.Unix(seconds, 0), nil
}

// nextOnWall returns the first reading of the clock after another. Both are in seconds since its 1970.
func (s Schedule) nextOnWall(wall int64) (int64, bool) {
	next := s.wall.Next(time.Unix(wall, 0))
	return next.Unix(), !next.IsZero()
}

// nextOnce gives each reading of the clock one time.
func (s Schedule) nextOnce(zone []*rpc.ZoneOffset, after int64) (int64, bool) {
	wall := recurrence.ToWall(zone, after)
	for {
		var found bool
		wall, found = s.nextOnWall(wall)
		if at := recurrence.FromWall(zone, wall); at > after || !found {
			return at, found
		}
	}
}

// nextAtPace takes every time at which the clock has a reading of the schedule's.
func (s Schedule) nextAtPace(zone []*rpc.ZoneOffset, after int64) (int64, bool) {
	for {
		offset := recurrence.ToWall(zone, after+1) - (after + 1)
		wall, found := s.nextOnWall(after + offset)
		change, changes := firstChange(zone, after+1, wall-offset)
		if !changes || !found {
			return wall - offset, found
		}
		after = change - 1
	}
}

// firstChange returns when the zone's offset first changes after one time, up to another.
func firstChange(zone []*rpc.ZoneOffset, after, until int64) (int64, bool) {
	for _, offset := range zone {
		if offset.From > after && offset.From <= until {
			return offset.From, true
		}
	}
	return 0, false
}
