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
	d, err := ParseExactLimit(s)
	return RoundLimit(d), err
}

// ParseExactLimit is ParseLimit without the rounding.
func ParseExactLimit(s string) (time.Duration, error) {
	switch strings.ToLower(s) {
	case "unlimited", "infinite", "-1":
		return 0, nil
	}
	if strings.HasSuffix(s, "-") {
		s += "0"
	}
	return units.ParseClock(s)
}

// RoundLimit rounds a time limit up to whole minutes.
func RoundLimit(d time.Duration) time.Duration {
	return (min(d, math.MaxInt64-time.Minute) + time.Minute - 1).Truncate(time.Minute)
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
	return Seconds(uint64(max(d, 0)/time.Second) * uint64(count))
}

// Seconds writes a number of seconds as Long does.
func Seconds(seconds uint64) string {
	text := make([]byte, 0, 16)
	if days := seconds / (24 * 3600); days > 0 {
		text = append(strconv.AppendUint(text, days, 10), '-')
	}
	for _, n := range [...]uint64{seconds / 3600 % 24, seconds / 60 % 60, seconds % 60} {
		text = append(text, byte('0'+n/10), byte('0'+n%10), ':')
	}
	return string(text[:len(text)-1])
}

// FormatTime writes a local time in the style of SLURM_TIME_FORMAT: standard, relative, or a format
// for strftime.
func FormatTime(t, now time.Time, style string) string {
	t = t.In(now.Location())
	switch style {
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
