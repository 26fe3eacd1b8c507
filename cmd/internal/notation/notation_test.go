package notation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/rpc/taskset"
)

const refused = "(refused)"

// checkAll parses each key, and compares the result as format writes it.
func checkAll[T any](t *testing.T, parse func(string) (T, error), format func(T) string, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		got := refused
		value, err := parse(text)
		if err == nil {
			got = format(value)
		}
		if got != want {
			t.Errorf("%q gives %s (%v); want %s", text, got, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	checkAll(t, ParseLimit, Long, map[string]string{
		"5": "00:05:00", "5:30": "00:06:00", "1:02:03": "01:03:00", "2-3": "2-03:00:00", "2-3:04:05": "2-03:05:00",
		"0:0:61": "00:02:00", "0:90": "00:02:00", "100:00:00": "4-04:00:00", "1-": "1-00:00:00",
		"0": "00:00:00", "UNLIMITED": "00:00:00", "-1": "00:00:00",
		"1h": refused, "1.5": refused, "1:2:3:4": refused, "": refused, "-5": refused, "-": refused, "999999999-0": refused,
	})
	checkAll(t, time.ParseDuration, Short, map[string]string{
		"0s": "0:00", "35s": "0:35", "30m": "30:00", "65m": "1:05:00", "12h": "12:00:00", "26h3m": "1-02:03:00",
	})
}

func TestTimes(t *testing.T) {
	now := time.Date(2026, 12, 25, 15, 33, 49, 0, time.FixedZone("", 3600))
	parse := func(s string) (time.Time, error) { return ParseTime(s, now) }
	styled := func(style string) func(time.Time) string {
		return func(t time.Time) string { return FormatTime(t, now, style) }
	}
	checkAll(t, parse, styled(""), map[string]string{
		"now": "2026-12-25T15:33:49", "now+90": "2026-12-25T15:35:19", "now+1hour": "2026-12-25T16:33:49",
		"NOW+2days": "2026-12-27T15:33:49", "now-1week": "2026-12-18T15:33:49",
		"16:00": "2026-12-25T16:00:00", "9:30": "2026-12-26T09:30:00", "4:15 pm": "2026-12-25T16:15:00",
		"tomorrow": "2026-12-26T00:00:00", "midnight": "2026-12-26T00:00:00", "teatime": "2026-12-25T16:00:00",
		"2030-01-02": "2030-01-02T00:00:00", "2030-01-02T03:04:05": "2030-01-02T03:04:05", "2030-01-02 03:04": "2030-01-02T03:04:00",
		"01/02": "2027-01-02T00:00:00", "12/30/27-08:00": "2027-12-30T08:00:00", "010230": "2030-01-02T00:00:00",
		"noon tomorrow": "2026-12-26T12:00:00", "tomorrow noon": "2026-12-26T12:00:00", "tomorrowteatime": "2026-12-26T16:00:00",
		"16:00-tomorrow": "2026-12-26T16:00:00", "fika  today": "2026-12-25T15:00:00", "elevenses": "2026-12-26T11:00:00",
		"12/31/30 4pm": "2030-12-31T16:00:00", "4:00:05 PM 2030-12-31": "2030-12-31T16:00:05", "midnight 01/02": "2027-01-02T00:00:00",
		"noon noon": refused, "today tomorrow": refused, "01/0216:00": refused,
		"now+1h": refused, "now5": refused, "now+": refused, "bogus": refused, "2030-02-30": refused, "25:00": refused,
		"now+99999999999days": refused, "": refused,
	})
	checkAll(t, func(s string) (time.Time, error) { return ParsePast(s, now) }, styled(""), map[string]string{
		"9:30": "2026-12-25T09:30:00", "12/26": "2025-12-26T00:00:00", "12/25-08:00": "2026-12-25T08:00:00", "noon 12/31": "2025-12-31T12:00:00",
	})
	checkAll(t, parse, styled("relative"), map[string]string{
		"16:00": "16:00:00", "9:30": "Tomorr 09:30", "now-1day": "Ystday 15:33", "now+3days": "Mon 15:33", "2030-01-02": " 2 Jan 2030",
	})
	checkAll(t, parse, styled("%s %a"), map[string]string{"now": fmt.Sprint(now.Unix(), " Fri")})
}

func TestNodeCounts(t *testing.T) {
	checkAll(t, ParseNodeCounts, func(c NodeCounts) string { return fmt.Sprint(c) }, map[string]string{
		"2": "{2 0 []}", "2-4": "{2 4 []}", "1k-1m": "{1024 1048576 []}", "8,1,2,2": "{1 8 [1 2 8]}", "2-9:2": "{2 8 [2 4 6 8]}",
		"1,2,3": "{1 3 []}", "1-3,8": "{1 8 [1 2 3 8]}", "4,4": "{4 4 []}",
		"": refused, "1,": refused, "4:2": refused, "2-4:0": refused, "4-2:1": refused, "1-2-3": refused, "9999m": refused, "1-9000:2": refused,
	})
}

func TestArrays(t *testing.T) {
	parse := func(s string) (string, error) {
		array, err := ParseArray(s)
		return fmt.Sprint(taskset.Format(array.GetTasks()), " ", array.GetThrottle()), err
	}
	checkAll(t, parse, strings.Clone, map[string]string{
		"0-3": "0-3 0", "1-10%2": "1-10 2", "1-20:5%2": "1,6,11,16 2", "3,1,1,2": "1-3 0", "[1-3]": "1-3 0", "[1-3%2]": "1-3 2", "1-3,": "1-3 0",
		"5-1": refused, "1-5:0": refused, "a": refused, "": refused, "1%": refused, "1,,2": refused, "0-4000001": refused, "0-99999999999": refused,
	})
}

func TestJobs(t *testing.T) {
	parse := func(s string) (texts []string, err error) {
		refs, err := ParseJobs(s)
		for _, ref := range refs {
			texts = append(texts, FormatJob(ref))
		}
		return texts, err
	}
	checkAll(t, parse, func(texts []string) string { return strings.Join(texts, " ") }, map[string]string{
		"5,5": "5 5", "1_2 1_[8,10],3_*,": "1_2 1_[8,10] 3", "1_[4-6]": "1_[4-6]", "1_[1,3%2],2": "1_[1,3] 2",
		"0": refused, "abc": refused, "1_15-16": refused, "1_[17-18%]": refused, "1_3%2": refused, "1_": refused, "1_[]": refused, "1_[2": refused, "9.0": refused, ",": refused,
	})
}

func TestDependencies(t *testing.T) {
	checkAll(t, ParseDependencies, FormatDependencies, map[string]string{
		"":                           "",
		"93":                         "afterany:93(unfulfilled)",
		"after:93+5":                 "after:93+5(unfulfilled)",
		"AFTEROK:93:94_0":            "afterok:93(unfulfilled),afterok:94_0(unfulfilled)",
		"afterok:1,2":                "afterok:1(unfulfilled),afterok:2(unfulfilled)",
		"afterburstbuffer:93":        "afterany:93(unfulfilled)",
		"aftercorr:94":               "aftercorr:94_*(unfulfilled)",
		"afterok:1?singleton":        "afterok:1(unfulfilled)?singleton(unfulfilled)",
		"afterok:":                   refused,
		"afterok":                    refused,
		":1":                         refused,
		"afterok:abc":                refused,
		"afterok:1+5":                refused,
		"afterok:1_[1-2]":            refused,
		"bogus:93":                   refused,
		"singleton:1":                refused,
		strings.Repeat("1,", 10_001): refused,
	})
}

func TestStatesAndSignals(t *testing.T) {
	parse := func(s string) (codes string, err error) {
		states, err := ParseStates(s)
		for _, state := range states {
			codes += StateCode(state) + " "
		}
		return codes, err
	}
	checkAll(t, parse, strings.TrimSpace, map[string]string{
		"pd,Running": "PD R", "CF,RF,RH,SE,S,RS,SI,SO,ST": "SE RS", "all": "PD R CD CA F TO NF PR DL OOM CG RQ", "bogus": refused, "": refused,
	})
	checkAll(t, ParseSignal, func(n uint32) string { return fmt.Sprint(n) }, map[string]string{
		"TERM": "15", "sigkill": "9", "34": "34", "0": refused, "65": refused, "BOGUS": refused,
	})
}

func TestParseHostFile(t *testing.T) {
	read := func(content string) (string, error) { return ParseHostFile("hosts", strings.NewReader(content)) }
	checkAll(t, read, strings.Clone, map[string]string{
		"\uFEFFn1\r\n\r\n# spare\r\nn[2-3]\tm # last\r\n": "n[1-3],m", "n1\nn[2": refused, "# none\n": refused,
	})
}
