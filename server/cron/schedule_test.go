package cron

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/quorate/quorate/rpc/recurrence"
)

func TestNext(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	zone := recurrence.Zone(time.Date(2027, 1, 1, 0, 0, 0, 0, berlin))
	// The clocks go forward on the 28th of March, and back on the 31st of October. The 4th of January is a Monday.
	for _, test := range []struct{ schedule, after, want string }{
		{"* * * * *", "01-04T12:00+01", "01-04T12:01+01 01-04T12:02+01"},
		{"@daily", "01-04T12:00+01", "01-05T00:00+01"},
		{"@WEEKLY", "01-04T12:00+01", "01-10T00:00+01"},
		{"@monthly", "03-04T12:00+01", "04-01T00:00+02"},
		{"@elevenses", "01-04T12:00+01", "01-05T11:00+01"},
		{"@fika", "01-04T12:00+01", "01-04T15:00+01"},
		{"@teatime", "01-04T12:00+01", "01-04T16:00+01"},
		{"1-2,30 8-17/2 * * wed", "01-04T12:00+01", "01-06T08:01+01 01-06T08:02+01 01-06T08:30+01 01-06T10:01+01"},
		{"0 0 * * 7", "01-04T12:00+01", "01-10T00:00+01 01-17T00:00+01"},
		{"0 0 * * 6-7", "01-04T12:00+01", "01-09T00:00+01 01-10T00:00+01 01-16T00:00+01"},
		{"0 0 * * Sat-Sun", "01-04T12:00+01", "01-09T00:00+01 01-10T00:00+01 01-16T00:00+01"},
		{"0 0 * * sun-sun", "01-04T12:00+01", "01-10T00:00+01 01-17T00:00+01"},
		{"0 0 * * 3-7/2", "01-04T12:00+01", "01-06T00:00+01 01-08T00:00+01 01-10T00:00+01"},
		{"0 0 * * 4-7/2", "01-04T12:00+01", "01-07T00:00+01 01-09T00:00+01 01-14T00:00+01"},
		{"0 0 13 * fri", "01-04T12:00+01", "01-08T00:00+01 01-13T00:00+01 01-15T00:00+01"},
		{"0 0 */2 * fri", "01-04T12:00+01", "01-15T00:00+01 01-29T00:00+01"},
		{"30 2 * * *", "03-27T12:00+01", "03-28T03:30+02 03-29T02:30+02"},
		{"30 2,3 * * *", "03-27T12:00+01", "03-28T03:30+02 03-29T02:30+02"},
		{"30 2 * * *", "10-30T12:00+02", "10-31T02:30+02 11-01T02:30+01"},
		{"30 2 * * *", "10-31T02:10+01", "11-01T02:30+01"},
		{"*/30 * * * *", "03-28T01:00+01", "03-28T01:30+01 03-28T03:00+02 03-28T03:30+02"},
		{"@hourly", "10-31T01:00+02", "10-31T02:00+02 10-31T02:00+01 10-31T03:00+01"},
		{"0 * 1 dec *", "01-04T12:00+01", "12-01T00:00+01"},
	} {
		schedule, err := Parse(test.schedule)
		if err != nil {
			t.Fatal(err)
		}
		const layout = "01-02T15:04-07"
		at, err := time.Parse("2006-"+layout, "2027-"+test.after)
		var got []string
		for range strings.Fields(test.want) {
			if err == nil {
				at, err = schedule.Next(zone, at)
				got = append(got, at.In(berlin).Format(layout))
			}
		}
		if err != nil || strings.Join(got, " ") != test.want {
			t.Errorf("%s after %s: got %s and %v, want %s", test.schedule, test.after, got, err, test.want)
		}
	}
}

func TestBadSchedules(t *testing.T) {
	for text, want := range map[string]string{
		"": "five fields", "* * * *": "five fields", "@reboot": "none of", "@every 1s": "none of",
		"60 * * * *": "no minute", "5-1 * * * *": "no minute", "*/0 * * * *": "no minute", "1,,2 * * * *": "no minute", "TZ=UTC * * * *": "no minute",
		"1/9223372036854775807 * * * *": "no minute", "*-3 * * * *": "no minute", "* 24 * * *": "no hour",
		"* * 0 * *": "no day of the month", "* * ? * *": "no day of the month", "* * * 13 *": "no month",
		"* * * * 8": "no day of the week", "* * * * 8-7": "no day of the week", "* * * * 1-7/0": "no day of the week",
		"0 0 30 2 *": "no day that will come", "0 * 31 4 *": "no day that will come",
	} {
		schedule, err := Parse(text)
		if err == nil {
			_, err = schedule.Next(nil, time.Unix(1_800_000_000, 0))
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
