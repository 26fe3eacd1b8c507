package notation

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

// Whatever is read as a size, a duration or a moment is in range, and reads the same as it is printed.
func FuzzTimesAndSizes(f *testing.F) {
	for _, text := range []string{
		"1.5GiB", "1500k", "1023.9999P", "90", "1:30", "2-03:04:05", "7-", "UNLIMITED", "1.5d12h", "500ms", "106751-23:47:16",
		"now+2hours", "now-15000weeks", "tomorrow", "teatime", "4:30 pm", "02/29", "12/31/30-23:59", "2030-01-02T03:04:05",
		"1023.9999999999P", "now+9223372036", "now-9223372036854775808",
	} {
		f.Add(text)
	}
	now := time.Date(2027, time.March, 10, 12, 30, 15, 0, time.FixedZone("", 3600))
	f.Fuzz(func(t *testing.T, text string) {
		if mib, err := units.ParseMiB(text); err == nil {
			if again, err := units.ParseMiB(units.FormatMiB(mib)); err != nil || again != mib {
				t.Errorf("%d MiB came back as %d: %v", mib, again, err)
			}
		}
		if d, err := units.ParseDuration(text); err == nil {
			again, err := units.ParseDuration(units.FormatDuration(d))
			if d < 0 || err != nil || (again-d).Abs() >= time.Second {
				t.Errorf("the duration %v came back as %v: %v", d, again, err)
			}
		}
		if limit, err := ParseLimit(text); err == nil {
			for _, printed := range []string{Long(limit), Short(limit)} {
				if again, err := ParseLimit(printed); limit < 0 || limit%time.Minute != 0 || err != nil || again != limit {
					t.Errorf("the limit %v came back from %s as %v: %v", limit, printed, again, err)
				}
			}
		}
		moment, err := ParseTime(text, now)
		past, errPast := ParsePast(text, now)
		if (err == nil) != (errPast == nil) || err == nil && past.After(moment) {
			t.Errorf("looking ahead gives %v, %v; and looking back %v, %v", moment, err, past, errPast)
		}
		if err == nil {
			if again, err := ParseTime(FormatTime(moment, now, ""), now); err != nil || !again.Equal(moment) {
				t.Errorf("%v came back as %v: %v", moment, again, err)
			}
		}
	})
}

// Job ids, array indexes and dependencies read the same as they are printed.
func FuzzJobsAndDependencies(f *testing.F) {
	for _, text := range []string{
		"7,8_3 9_[1-9:2,4]\n10_*", "[1-20:3,2-20:5,7]%4", "0-3999999", "4294967295", "afterok:1:2_3,4,singleton",
		"after:5+10?AfterNotOK:6", "aftercorr:7_*", "1,2",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		refs, _ := ParseJobs(text)
		for _, ref := range refs {
			if again, err := ParseJob(FormatJob(ref)); err != nil || again.Id != ref.Id || taskset.Format(again.Tasks) != taskset.Format(ref.Tasks) {
				t.Errorf("{%v} came back as {%v}: %v", ref, again, err)
			}
		}
		if array, err := ParseArray(text); err == nil {
			count := taskset.Count(array.Tasks)
			again, err := parseTasks(taskset.Format(array.Tasks))
			if count == 0 || count > limits.ArrayIndex+1 || err != nil || taskset.Count(again) != count || len(taskset.Subtract(again, array.Tasks)) > 0 {
				t.Errorf("the %d tasks %v came back as %v: %v", count, array.Tasks, again, err)
			}
		}
		if dependencies, _ := ParseDependencies(text); dependencies != nil {
			again, err := ParseDependencies(strings.ReplaceAll(FormatDependencies(dependencies), "(unfulfilled)", ""))
			if len(dependencies.Conditions) == 1 {
				dependencies.Any = false // any of one is all of it
			}
			for _, condition := range dependencies.Conditions {
				if condition.Delay.AsDuration() == 0 {
					condition.Delay = nil
				}
			}
			if err != nil || !proto.Equal(again, dependencies) {
				t.Errorf("{%v} came back as {%v}: %v", dependencies, again, err)
			}
		}
	})
}
