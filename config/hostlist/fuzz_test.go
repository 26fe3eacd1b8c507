package hostlist

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/quorate/quorate/rpc/limits"
)

// A list gives a bounded number of plain names, and compressing them loses neither one nor their order.
func FuzzExpand(f *testing.F) {
	for _, list := range []string{
		"n[1-3,07-11],login", "r[1-2]n[08-10]-ib", ",a,\tb\r\nc[1, 2],", "n9,n10,n010,n011", "[0-2]", "é[1-2]",
		"n[999999999999999998-999999999999999999],n1000000000000000000", "n[1-100001]", "n[2-1]", "n[1",
	} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		if err != nil {
			return
		}
		if len(names) > limits.Hosts {
			t.Fatalf("%d names", len(names))
		}
		for i, name := range names {
			if name == "" || len(name) > maxName || !utf8.ValidString(name) || strings.ContainsAny(name, "[], \t\r\n\x00\x1b") {
				t.Fatalf("one name is %q", name)
			}
			if order := Compare(names[0], name); order != -Compare(name, names[0]) || (order == 0) != (name == names[0]) {
				t.Fatalf("%q and name %d, %q, compare as %d", names[0], i, name, order)
			}
		}
		compressed := Compress(names)
		if again, err := Expand(compressed); err != nil || !slices.Equal(again, names) {
			t.Fatalf("%.200q stands for other names: %v", compressed, err)
		}
	})
}
