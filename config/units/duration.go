package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration reads a duration with units (90s, 1h30m, 7d, 500ms) or in one of Slurm's forms that
// has a colon or a dash (30:00, 7-00:00:00). A bare number other than 0 is refused, since Slurm takes
// it for minutes in some places and for seconds in others.
func ParseDuration(s string) (time.Duration, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	if strings.ContainsAny(text, ":-") {
		return ParseClock(text)
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil && n > 0 {
		return 0, fmt.Errorf("%q has no unit: write %ds, %dm or %dh", s, n, n, n)
	}
	invalid := fmt.Errorf("%.40q is not a duration such as 90s, 2h, 7d or 7-00:00:00", s)
	var days time.Duration
	if count, rest, found := strings.Cut(text, "d"); found {
		hours, err := time.ParseDuration(count + "h")
		if err != nil || strings.Trim(count, "0123456789.") != "" || hours > math.MaxInt64/24 {
			return 0, invalid
		}
		days, text = 24*hours, rest
		if text == "" {
			return days, nil
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d > math.MaxInt64-days {
		return 0, invalid
	}
	return days + d, nil
}

// ParseClock reads Slurm's forms of a duration: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
func ParseClock(s string) (time.Duration, error) {
	fields := strings.SplitN(s, ":", 4)
	scales := []time.Duration{time.Minute, time.Second}
	if days, hours, found := strings.Cut(fields[0], "-"); found {
		fields = append([]string{days, hours}, fields[1:]...)
		scales = []time.Duration{day, time.Hour, time.Minute, time.Second}
	} else if len(fields) == 3 {
		scales = []time.Duration{time.Hour, time.Minute, time.Second}
	}
	var total time.Duration
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 63)
		if err != nil || i >= len(scales) {
			return 0, fmt.Errorf("%.40q is not a time such as 30:00, 12:00:00 or 7-00:00:00", s)
		}
		if time.Duration(n) > (math.MaxInt64-total)/scales[i] {
			return 0, fmt.Errorf("%.40q is longer than 292 years", s)
		}
		total += time.Duration(n) * scales[i]
	}
	return total, nil
}

// FormatDuration writes a duration for a sentence, such as 1m30s or 7d. It keeps milliseconds only
// below a minute.
func FormatDuration(d time.Duration) string {
	if d.Abs() < time.Minute {
		return d.Round(time.Millisecond).String()
	}
	var text []byte
	if d < 0 {
		text = append(text, '-')
	}
	d = d.Abs().Round(time.Second)
	for i, scale := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if d >= scale {
			text = append(strconv.AppendInt(text, int64(d/scale), 10), "dhms"[i])
			d %= scale
		}
	}
	return string(text)
}
