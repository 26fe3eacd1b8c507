package hostlist

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc/testseed"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"":                   "",
		"n[1-3],m[08-10]":    "n1 n2 n3 m08 m09 m10",
		"r[1-2]n[1-2]":       "r1n1 r1n2 r2n1 r2n2",
		"login[1-2]-ib":      "login1-ib login2-ib",
		"n2,n1,n2":           "n2 n1 n2",
		"n[9-10,007]":        "n9 n10 n007",
		",a,\tb\r\nc[1, 2],": "a b c1 c2",
	} {
		names, err := Expand(list)
		if got := strings.Join(names, " "); err != nil || got != want {
			t.Errorf("Expand(%q) = %q, %v; want %q", list, got, err, want)
		}
	}
}

func TestExpandRefuses(t *testing.T) {
	for list, want := range map[string]string{
		"n[3-1]":                         "runs backwards",
		"n[1-2":                          "not closed",
		"n1]":                            "no [",
		"n[]":                            "not a number",
		"n[a-b]":                         "not a number",
		"n[1-[2]]":                       "not a number",
		"n[+1]":                          "not a number",
		"n\x1b[1]":                       "cannot be printed",
		"n\xff":                          "cannot be printed",
		"n[0-100000]":                    "more than 100000",
		"a[1-60000],b[1-60000]":          "more than 100000",
		"n[0-999999999999999999][0-999]": "more than 100000",
		strings.Repeat("n", 254):         "longer than",
		strings.Repeat("[1]", 100_000):   "longer than",
	} {
		if names, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Expand(%.40q) gave %d names and %v; want an error with %q", list, len(names), err, want)
		}
	}
}

func TestCompress(t *testing.T) {
	for names, want := range map[string]string{
		"":                    "",
		"n1":                  "n1",
		"n3 n1 n2 n2":         "n[3,1-2,2]",
		"n08 n09 n10 n9 m":    "n[08-10,9],m",
		"n9 n10 n011":         "n[9-10,011]",
		"r1n1 r1n2 r2n1 r2n2": "r1n[1-2],r2n[1-2]",
		"n1-ib n2-ib":         "n1-ib,n2-ib",
		"n n1 n2":             "n,n[1-2]",
	} {
		if got := Compress(strings.Fields(names)); got != want {
			t.Errorf("Compress(%s) = %s; want %s", names, got, want)
		}
	}
}

func randomNames(random *rand.Rand, n int) []string {
	names := make([]string, n)
	for i := range names {
		prefix, suffix := []string{"n", "n", "r1n", ""}[random.IntN(4)], []string{"", "", "", "-ib"}[random.IntN(4)]
		names[i] = fmt.Sprintf("%s%0*d%s", prefix, random.IntN(4), 7+random.IntN(5), suffix)
	}
	return names
}

func TestExpandUndoesCompress(t *testing.T) {
	random := testseed.Rand(t)
	for range 2000 {
		names := randomNames(random, random.IntN(12))
		if back, err := Expand(Compress(names)); err != nil || !slices.Equal(back, names) {
			t.Fatalf("%q became %s and then %q, %v", names, Compress(names), back, err)
		}
	}
}

func TestCompareIsNaturalAndTotal(t *testing.T) {
	want := strings.Fields("a n n-1 n01 n1 n1a n2 n10 n99999999999999999999999 r1n2 r1n10 r2n1")
	all := append(randomNames(testseed.Rand(t), 200), want...)
	slices.SortFunc(all, Compare)
	for _, names := range [][]string{want, slices.Compact(all)} {
		for i, a := range names {
			for _, b := range names[i+1:] {
				if Compare(a, b) >= 0 || Compare(b, a) <= 0 {
					t.Fatalf("%s does not come before %s", a, b)
				}
			}
		}
	}
}
