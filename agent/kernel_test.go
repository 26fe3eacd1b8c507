package agent

import (
	"strings"
	"testing"
)

func TestWhatAKernelLacksIsNamed(t *testing.T) {
	for k, want := range map[kernel]string{
		{"6.1.0-59-cloud-amd64", true, false}:     "",
		{"4.18.0-553.el8_10.x86_64", true, false}: "",
		{"4.18.0-80.el8.x86_64", false, false}:    "pidfd",
		{"5.15.0-91-generic", true, true}:         "memory.peak",
		{"4.17.19", true, false}:                  "needs Linux 4.18",
		{"3.10.0-1160.el7.x86_64", true, false}:   "needs Linux 4.18",
	} {
		if got := k.gaps(); len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("%+v: got %q, want %q", k, got, want)
		}
	}
}
