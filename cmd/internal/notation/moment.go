package notation

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A Moment is a point in time as a user writes it, such as 16:00 or now+2hours. Which instant it means depends
// on the current time and the time zone, which Resolve takes.
type Moment struct {
	Kind MomentKind
	// Offset is the distance from now, for FromNow.
	Offset time.Duration
	// Wall holds the date and the time of day, as far as the kind uses them. Its zone is ignored, except in UnixTime.
	Wall time.Time
}

// MomentKind says which parts of a Moment were written.
type MomentKind int

// The kinds of Moment, each with an example.
const (
	FromNow       MomentKind = iota // now+2hours
	NextTimeOfDay                   // 16:00
	Today                           // today-16:00
	Tomorrow                        // tomorrow-16:00
	NextDayOfYear                   // 01/02-16:00
	OnDate                          // 2030-01-02T16:00
	UnixTime                        // uts1893600000
)

// Resolve returns the instant that the moment means at the time now, in now's time zone.
func (m Moment) Resolve(now time.Time) time.Time {
	on := func(date time.Time) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day(), m.Wall.Hour(), m.Wall.Minute(), m.Wall.Second(), 0, now.Location())
	}
	switch m.Kind {
	case NextTimeOfDay:
		if on(now).Before(now.Truncate(time.Second)) {
			return on(now.AddDate(0, 0, 1))
		}
		return on(now)
	case Today:
		return on(now)
	case Tomorrow:
		return on(now.AddDate(0, 0, 1))
	case NextDayOfYear:
		year := now.Year()
		if m.Wall.Month() < now.Month() || m.Wall.Month() == now.Month() && m.Wall.Day() < now.Day() {
			year++
		}
		return on(m.Wall.AddDate(year-m.Wall.Year(), 0, 0))
	case UnixTime:
		return m.Wall.In(now.Location())
	case OnDate:
		return on(m.Wall)
	default:
		return now.Add(m.Offset)
	}
}

// ParseMoment reads a moment as --begin takes it. A time of day, or a date with no year, means its next
// occurrence.
func ParseMoment(s string) (*Moment, error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	var m Moment
	var ok bool
	if offset, relative := strings.CutPrefix(text, "NOW"); relative {
		m.Offset, ok = parseOffset(offset)
	} else if digits, unix := strings.CutPrefix(text, "UTS"); unix {
		seconds, err := strconv.ParseUint(digits, 10, 36)
		m, ok = Moment{Kind: UnixTime, Wall: time.Unix(int64(seconds), 0)}, err == nil
	} else {
		m, ok = parseDateAndTime(text)
	}
	if !ok {
		return nil, fmt.Errorf("%.40q is not a time such as 16:00, noon tomorrow, now+2hours or 2030-01-02T03:04", s)
	}
	return &m, nil
}

// ParseTime reads a moment and resolves it at the time now.
func ParseTime(s string, now time.Time) (time.Time, error) {
	m, err := ParseMoment(s)
	if err != nil {
		return now, err
	}
	return m.Resolve(now), nil
}

// ParsePast is ParseTime for looking back: a time of day means today's, and a date with no year means its
// last occurrence.
func ParsePast(s string, now time.Time) (time.Time, error) {
	m, err := ParseMoment(s)
	switch {
	case err != nil:
		return now, err
	case m.Kind == NextTimeOfDay:
		return m.Resolve(midnight(now)), nil
	case m.Kind == NextDayOfYear:
		return m.Resolve(now.AddDate(-1, 0, 1)), nil
	}
	return m.Resolve(now), nil
}

// parseOffset reads what follows NOW.
func parseOffset(s string) (time.Duration, bool) {
	if s == "" {
		return 0, true
	}
	unit := strings.TrimLeft(s, "+- 0123456789")
	count, err := strconv.ParseInt(strings.ReplaceAll(s[:len(s)-len(unit)], " ", ""), 10, 64)
	scale := map[string]time.Duration{
		"": time.Second, "SECOND": time.Second, "MINUTE": time.Minute, "HOUR": time.Hour, "DAY": day, "WEEK": 7 * day,
	}[strings.TrimSuffix(unit, "S")]
	if err != nil || scale == 0 || !strings.ContainsAny(s, "+-") || time.Duration(count).Abs() > math.MaxInt64/scale {
		return 0, false
	}
	return time.Duration(count) * scale, true
}

// parseDateAndTime reads a date, a time of day, or both.
func parseDateAndTime(s string) (Moment, bool) {
	if clock, ok := parseTimeOfDay(s); ok {
		return Moment{Kind: NextTimeOfDay, Wall: clock}, true
	}
	if m, ok := parseDate(s); ok {
		return m, true
	}
	for i := 1; i < min(len(s), len("03:04:05 PM 2006-01-02")); i++ {
		// A word needs nothing between it and the other part.
		if unicode.IsLetter(rune(s[i-1])) || unicode.IsLetter(rune(s[i])) {
			if m, ok := parseBoth(s[:i], s[i:]); ok {
				return m, true
			}
		}
		if strings.IndexByte("T- \t", s[i]) >= 0 {
			if m, ok := parseBoth(s[:i], strings.TrimSpace(s[i+1:])); ok {
				return m, true
			}
		}
	}
	return Moment{}, false
}

// parseBoth reads a date and a time of day, in either order.
func parseBoth(first, second string) (Moment, bool) {
	for _, parts := range [][2]string{{first, second}, {second, first}} {
		m, isDate := parseDate(parts[0])
		clock, isClock := parseTimeOfDay(parts[1])
		if isDate && isClock {
			m.Wall = m.Wall.Add(clock.Sub(midnight(clock)))
			return m, true
		}
	}
	return Moment{}, false
}

func parseTimeOfDay(s string) (time.Time, bool) {
	if hour, ok := map[string]int{"MIDNIGHT": 0, "ELEVENSES": 11, "NOON": 12, "FIKA": 15, "TEATIME": 16}[s]; ok {
		return time.Time{}.Add(time.Duration(hour) * time.Hour), true
	}
	return parseAny(strings.ReplaceAll(s, " ", ""), "15:04", "15:04:05", "3:04PM", "3:04:05PM", "3PM")
}

// parseDate returns the midnight with which a date begins.
func parseDate(s string) (Moment, bool) {
	switch s {
	case "TODAY":
		return Moment{Kind: Today}, true
	case "TOMORROW":
		return Moment{Kind: Tomorrow}, true
	}
	if date, ok := parseAny(s, "1/2", "1.2", "0102"); ok {
		return Moment{Kind: NextDayOfYear, Wall: date}, true
	}
	date, ok := parseAny(s, "2006-1-2", "1/2/06", "1.2.06", "010206")
	return Moment{Kind: OnDate, Wall: date}, ok
}

func parseAny(s string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, s); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
