package sreport

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/quorate/quorate/cmd/internal/notation"
)

// A unit is how amounts of time are written: as a number, as a percentage, or both.
type unit struct {
	name    string // of the number
	length  time.Duration
	percent bool
}

var minutes = unit{"Minutes", time.Minute, false}

func parseUnit(s string) (unit, error) {
	for _, choice := range []struct {
		name string
		unit
	}{
		{"Seconds", unit{"Seconds", time.Second, false}},
		{"Minutes", minutes},
		{"Hours", unit{"Hours", time.Hour, false}},
		{"Percent", unit{percent: true}},
		{"SecPer", unit{"Seconds", time.Second, true}},
		{"MinPer", unit{"Minutes", time.Minute, true}},
		{"HourPer", unit{"Hours", time.Hour, true}},
	} {
		if notation.Abbreviates(s, choice.name, 1) {
			return choice.unit, nil
		}
	}
	return unit{}, errors.New("the units are Seconds, Minutes, Hours, Percent, SecPer, MinPer and HourPer")
}

// describe names the unit for a report's title. The prefix says what is counted.
func (u unit) describe(prefix string) string {
	switch {
	case u.name == "":
		return "Percentage of Total"
	case u.percent:
		return prefix + u.name + "/Percentage of Total"
	}
	return prefix + u.name
}

// write writes an amount times seconds, which is a part of a total.
func (u unit) write(seconds, total float64) string {
	if u.name == "" {
		return percent(seconds, total)
	}
	number := strconv.FormatFloat(seconds/u.length.Seconds(), 'f', 0, 64)
	if u.percent {
		return number + "(" + percent(seconds, total) + ")"
	}
	return number
}

// width returns the least width of a column of amounts, given the one for a number alone.
func (u unit) width(plain int) int {
	if u.percent && u.name != "" {
		return plain + len("(100.00%)")
	}
	return plain
}

func percent(part, whole float64) string {
	if whole <= 0 {
		return "0.00%"
	}
	return fmt.Sprintf("%.2f%%", 100*part/whole)
}
