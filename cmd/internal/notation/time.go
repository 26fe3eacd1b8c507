package notation

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"

	"github.com/quorate/quorate/config/units"
)

const day = 24 * time.Hour

// ParseLimit reads a time limit and rounds it up to whole minutes. Zero means no limit.
func ParseLimit(s string) (time.Duration, error) {
	switch strings.ToLower(s) {
	case "unlimited", "infinite", "-1":
		return 0, nil
	}
	if strings.HasSuffix(s, "-") {
		s += "0"
	}
	d, err := units.ParseClock(s)
	if err != nil {
		return 0, err
	}
	return (min(d, math.MaxInt64-time.Minute) + time.Minute - 1).Truncate(time.Minute), nil
}

// ParseSeconds reads a positive number of seconds.
func ParseSeconds(s string) (time.Duration, error) {
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%.40q is not a positive number of seconds", s)
	}
	return time.Duration(n) * time.Second, nil
}

// Short writes a duration as squeue does: 5:00, 1:05:00 or 2-01:05:00.
func Short(d time.Duration) string {
	text := Long(d)
	if d < time.Hour {
		text = text[len("00:"):]
	}
	return strings.TrimPrefix(text, "0")
}

// Long writes a duration as scontrol does: 00:05:00 or 2-01:05:00.
func Long(d time.Duration) string { return Product(d, 1) }

// Product writes a duration times a count as Long does, even if that is more than a Duration holds.
func Product(d time.Duration, count uint32) string {
	seconds := int64(max(d, 0)/time.Second) * int64(count)
	text := make([]byte, 0, 16)
	if days := seconds / (24 * 3600); days > 0 {
		text = append(strconv.AppendInt(text, days, 10), '-')
	}
	for _, n := range [...]int64{seconds / 3600 % 24, seconds / 60 % 60, seconds % 60} {
		text = append(text, byte('0'+n/10), byte('0'+n%10), ':')
	}
	return string(text[:len(text)-1])
}

// FormatTime writes a local time in the style of SLURM_TIME_FORMAT: standard, relative, or a format
// for strftime.
func FormatTime(t, now time.Time, style string) string {
	switch t = t.In(now.Location()); style {
	case "", "standard":
		return t.Format("2006-01-02T15:04:05")
	case "relative":
		return t.Format(relativeLayout(midnight(t).Sub(midnight(now)).Round(day) / day))
	}
	return strftime.Format(style, t)
}

func relativeLayout(days time.Duration) string {
	switch {
	case days == 0:
		return "15:04:05"
	case days == -1:
		return "Ystday 15:04"
	case days == 1:
		return "Tomorr 15:04"
	case days.Abs() > 365:
		return "_2 Jan 2006"
	case days < 0 || days > 6:
		return "_2 Jan 15:04"
	}
	return "Mon 15:04"
}

func midnight(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, t.Location())
}

// ParseTime reads a moment as --begin takes it, in now's time zone. A time of day or a date with no
// year means the next such.
func ParseTime(s string, now time.Time) (time.Time, error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	var t time.Time
	var ok bool
	if offset, relative := strings.CutPrefix(text, "NOW"); relative {
		t, ok = parseOffset(offset, now)
	} else {
		t, ok = parseMoment(text, now)
	}
	if !ok {
		return t, fmt.Errorf("%.40q is not a time such as 16:00, tomorrow, now+2hours or 2030-01-02T03:04", s)
	}
	return t, nil
}

// ParsePast is ParseTime for looking back: a time of day means today's, and a date with no year the
// last such.
func ParsePast(s string, now time.Time) (time.Time, error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	if _, ok := parseTimeOfDay(text); ok {
		return ParseTime(s, midnight(now))
	}
	date, _, _ := strings.Cut(text, "-")
	if _, ok := parseAny(date, "1/2", "1.2", "0102"); ok && strings.Count(text, "-") < 2 {
		return ParseTime(s, now.AddDate(-1, 0, 1))
	}
	return ParseTime(s, now)
}

func parseOffset(s string, now time.Time) (time.Time, bool) {
	if s == "" {
		return now, true
	}
	unit := strings.TrimLeft(s, "+- 0123456789")
	count, err := strconv.ParseInt(strings.ReplaceAll(s[:len(s)-len(unit)], " ", ""), 10, 64)
	scale := map[string]time.Duration{
		"": time.Second, "SECOND": time.Second, "MINUTE": time.Minute, "HOUR": time.Hour, "DAY": day, "WEEK": 7 * day,
	}[strings.TrimSuffix(unit, "S")]
	if err != nil || scale == 0 || !strings.ContainsAny(s, "+-") || time.Duration(count).Abs() > math.MaxInt64/scale {
		return now, false
	}
	return now.Add(time.Duration(count) * scale), true
}

// parseMoment reads a date, a time of day, or a date and then a time of day.
func parseMoment(s string, now time.Time) (time.Time, bool) {
	at := func(date, clock time.Time) time.Time {
		return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
	}
	if clock, ok := parseTimeOfDay(s); ok {
		if today := at(now, clock); !today.Before(now.Truncate(time.Second)) {
			return today, true
		}
		return at(now.AddDate(0, 0, 1), clock), true
	}
	if date, ok := parseDate(s, now); ok {
		return at(date, time.Time{}), true
	}
	for i := range min(len(s), len("2006-01-02T")) {
		if strings.IndexByte("T- ", s[i]) < 0 {
			continue
		}
		date, isDate := parseDate(s[:i], now)
		if clock, isClock := parseTimeOfDay(s[i+1:]); isDate && isClock {
			return at(date, clock), true
		}
	}
	return now, false
}

func parseTimeOfDay(s string) (time.Time, bool) {
	if hour, ok := map[string]int{"MIDNIGHT": 0, "ELEVENSES": 11, "NOON": 12, "FIKA": 15, "TEATIME": 16}[s]; ok {
		return time.Time{}.Add(time.Duration(hour) * time.Hour), true
	}
	return parseAny(strings.ReplaceAll(s, " ", ""), "15:04", "15:04:05", "3:04PM", "3:04:05PM", "3PM")
}

func parseDate(s string, now time.Time) (time.Time, bool) {
	switch s {
	case "TODAY":
		return now, true
	case "TOMORROW":
		return now.AddDate(0, 0, 1), true
	}
	if date, ok := parseAny(s, "1/2", "1.2", "0102"); ok {
		year := now.Year()
		if date.Month() < now.Month() || date.Month() == now.Month() && date.Day() < now.Day() {
			year++
		}
		return date.AddDate(year, 0, 0), true
	}
	return parseAny(s, "2006-1-2", "1/2/06", "1.2.06", "010206")
}

func parseAny(s string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, s); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
