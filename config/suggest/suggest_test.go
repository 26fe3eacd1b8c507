package suggest

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	names := []string{"time", "time-min", "job-name", "partitions", "s1", "s2", "usage", "nice", "output", "exclude"}
	for word, want := range map[string]string{
		"itme": "time", "time-mn": "time-min", "JOB_NAME": "job-name", "partition": "partitions", "s3": "s1",
		"ouptut": "output", "partitoin": "partitions", "exclud": "exclude", "image": "", "name": "", "input": "", "include": "",
		"x": "", "bogus": "", "": "", strings.Repeat("t", 1<<20): "",
	} {
		if got := Nearest(word, names); got != want {
			t.Errorf("Nearest(%.20q) = %q; want %q", word, got, want)
		}
	}
}
