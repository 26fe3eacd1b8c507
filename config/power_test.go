package config

import (
	"strings"
	"testing"
)

func TestBadPowerKeysAreRefusedWithTheirLine(t *testing.T) {
	const start = "power:\n  suspend_program: /down\n  resume_program: /up\n  "
	for document, want := range map[string]string{
		"power:\n  resume_program: /up":                    "line 2: suspend_program: power saving needs",
		start + "resume_fail_program: fail":                "line 4: resume_fail_program: \"fail\" is not an absolute path",
		start + "idle_time: 0s":                            "line 4: idle_time: 0s is too short",
		start + "nodes: ''":                                "line 4: nodes: the list is empty",
		start + "nodes: c[1-":                              "line 4: nodes:",
		start + "exclude_partitions: [gpu]":                "line 4: exclude_partitions: there is no partition \"gpu\"",
		start + "exclude_states: [DOWN, busy]":             "line 4: exclude_states: \"busy\" is not one of",
		start + "groups: [{keep_idle: 1}]":                 "line 4: nodes: an entry of groups needs",
		start + "nodes: c1\n  groups: [{nodes: 'c[1-2]'}]": "line 5: nodes: c2 is not among",
	} {
		if _, err := Parse([]byte(document)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %v, not %s", document, err, want)
		}
	}
}
