package config

import (
	"strings"
	"testing"
)

func TestSetPartitionKeys(t *testing.T) {
	for _, c := range []struct{ document, partition, keys, want string }{
		{"", "batch", "{state: down}", "partitions:\n  - name: batch\n    state: down\n"},
		{
			"# ours\npartitions:\n  - {name: a}\n  - name: b\n    Max_Time: 1h # short\n    tier: 2\n", "b", "{max_time: 2h, tier: null}",
			"# ours\npartitions:\n  - {name: a}\n  - name: b\n    Max_Time: 2h # short\n",
		},
		{"partitions: [{name: a}]", "b", "{tier: 2}", ""},
		{"partitions: [&base {name: a}, {<<: *base, name: b}]", "a", "{tier: 2}", ""},
		{"", "batch", "down", ""},
	} {
		got, err := SetPartitionKeys([]byte(c.document), c.partition, c.keys)
		if string(got) != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q with %s gave %q, %v", c.document, c.keys, got, err)
		}
	}
}

func TestAddAndRemovePartitions(t *testing.T) {
	check := func(got []byte, err error, want string) {
		t.Helper()
		if string(got) != want || (err != nil) != (want == "") {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	got, err := AddPartition(nil, "123", "")
	check(got, err, "partitions:\n  - name: batch\n  - name: \"123\"\n")
	const two = "# ours\npartitions:\n  - name: a\n  - name: b\n    default: true\n"
	got, err = AddPartition([]byte("# ours\npartitions:\n  - name: a\n    default: yes\n"), "b", "{default: true}")
	check(got, err, two)
	got, err = RemovePartition([]byte(two), "a")
	check(got, err, "# ours\npartitions:\n  - name: b\n    default: true\n")
	for _, b := range []string{"name: b", "{name: b}"} {
		for _, next := range []string{"", "  - name: c\n"} {
			got, err = RemovePartition([]byte("partitions:\n  - name: a\n  # about b\n  - "+b+"\n  # - name: retired\n\n"+next+"name: lab\n"), "b")
			if err != nil || !strings.Contains(string(got), "# - name: retired\n") || strings.Contains(string(got), "about b") {
				t.Errorf("without %q before %q, got %q and %v", b, next, got, err)
			}
		}
	}
	got, err = RemovePartition([]byte("partitions: [&base {name: a}, {<<: *base, name: b}]"), "a")
	check(got, err, "")
}
