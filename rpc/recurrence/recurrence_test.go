package recurrence

import (
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
)

const (
	daily   = rpc.RecurrencePeriod_RECURRENCE_PERIOD_DAILY
	weekly  = rpc.RecurrencePeriod_RECURRENCE_PERIOD_WEEKLY
	hourly  = rpc.RecurrencePeriod_RECURRENCE_PERIOD_HOURLY
	weekday = rpc.RecurrencePeriod_RECURRENCE_PERIOD_WEEKDAY
	weekend = rpc.RecurrencePeriod_RECURRENCE_PERIOD_WEEKEND
)

func reservation(t *testing.T, zone, start string, length time.Duration, period rpc.RecurrencePeriod) (*rpc.Reservation, *time.Location) {
	t.Helper()
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	at, err := time.ParseInLocation("2006-01-02 15:04", start, location)
	if err != nil {
		t.Fatal(err)
	}
	r := &rpc.Reservation{StartTime: timestamppb.New(at), EndTime: timestamppb.New(at.Add(length))}
	if period != 0 {
		r.Recurrence = &rpc.Recurrence{Period: period, Zone: Zone(at)}
		Anchor(r)
	}
	return r, location
}

// In Berlin, 2030's clocks go forward on Sunday 31 March at 02:00, and back on Sunday 27 October at 03:00.
func TestOccurrences(t *testing.T) {
	for _, c := range []struct {
		start  string
		length time.Duration
		period rpc.RecurrencePeriod
		want   []string
	}{
		{"2030-03-25 09:00", 2 * time.Hour, weekly, []string{"Mon 25 09:00 CET 2h0m0s", "Mon 1 09:00 CEST 2h0m0s", "Mon 8 09:00 CEST 2h0m0s"}},
		{"2030-03-30 02:30", 20 * time.Minute, daily, []string{"Sat 30 02:30 CET 20m0s", "Sun 31 03:30 CEST 20m0s", "Mon 1 02:30 CEST 20m0s"}},
		{"2030-03-30 02:30", 40 * time.Minute, daily, []string{"Sat 30 02:30 CET 40m0s", "Sun 31 03:30 CEST 40m0s", "Mon 1 02:30 CEST 40m0s"}},
		{"2030-10-26 02:30", 20 * time.Minute, daily, []string{"Sat 26 02:30 CEST 20m0s", "Sun 27 02:30 CEST 20m0s", "Mon 28 02:30 CET 20m0s"}},
		{"2030-10-25 22:00", 8 * time.Hour, daily, []string{"Fri 25 22:00 CEST 8h0m0s", "Sat 26 22:00 CEST 9h0m0s", "Sun 27 22:00 CET 8h0m0s"}},
		{"2030-10-27 01:15", time.Minute, hourly, []string{"Sun 27 01:15 CEST 1m0s", "Sun 27 02:15 CEST 1m0s", "Sun 27 02:15 CET 1m0s"}},
		{"2030-03-29 00:30", time.Hour, weekday, []string{"Fri 29 00:30 CET 1h0m0s", "Mon 1 00:30 CEST 1h0m0s", "Tue 2 00:30 CEST 1h0m0s"}},
		{"2030-03-27 12:00", time.Hour, weekend, []string{"Sat 30 12:00 CET 1h0m0s", "Sun 31 12:00 CEST 1h0m0s", "Sat 6 12:00 CEST 1h0m0s"}},
		{"2030-03-27 12:00", time.Hour, 0, []string{"Wed 27 12:00 CET 1h0m0s"}},
	} {
		r, location := reservation(t, "Europe/Berlin", c.start, c.length, c.period)
		var got []string
		for o := range From(r, 0, 3) {
			got = append(got, time.Unix(0, o.Start).In(location).Format("Mon 2 15:04 MST ")+time.Duration(o.End-o.Start).String())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%v from %s gives %q, not %q", c.period, c.start, got, c.want)
		}
	}
}

func TestOccurrencesKeepTheWallClockForDecades(t *testing.T) {
	for _, zone := range []string{"UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"} {
		r, location := reservation(t, zone, "2030-01-07 09:00", time.Hour, daily)
		first := r.StartTime.AsTime().In(location)
		for days := range 30 * 365 { // The reservation moves on as the state machine moves it.
			if want := first.AddDate(0, 0, days); !r.StartTime.AsTime().Equal(want) {
				t.Fatalf("in %s it starts at %v, not %v", zone, r.StartTime.AsTime().In(location), want)
			}
			r.StartTime, r.EndTime = Next(r, nanos(r.EndTime)).Times()
		}
	}
}

func TestOverlap(t *testing.T) {
	class, _ := reservation(t, "Europe/Berlin", "2030-01-07 09:00", time.Hour, weekly) // on Mondays
	for _, c := range []struct {
		zone, start string
		period      rpc.RecurrencePeriod
		want        bool
	}{
		{"Europe/Berlin", "2035-07-02 09:30", 0, true},
		{"Europe/Berlin", "2029-12-31 09:30", 0, false},
		{"Europe/Berlin", "2030-01-08 09:00", weekly, false},
		{"Europe/Berlin", "2030-01-08 09:00", weekday, true},
		{"Europe/Berlin", "2030-01-08 09:00", weekend, false},
		{"Europe/Berlin", "2030-01-08 10:00", daily, false},
		{"UTC", "2030-01-08 07:00", daily, true}, // but only in summer
	} {
		other, _ := reservation(t, c.zone, c.start, time.Hour, c.period)
		if Overlap(class, other) != c.want || Overlap(other, class) != c.want {
			t.Errorf("for %v from %s in %s, the overlap is not %t", c.period, c.start, c.zone, c.want)
		}
	}
}
