package dialect

import "testing"

func TestPatterns(t *testing.T) {
	script := Values{Job: 7, ArrayIndex: NoIndex, User: "alice", JobName: "a%j"}
	task := Values{Job: 9, ArrayJob: 7, ArrayIndex: 123, Restarts: 2, Step: new(uint32(4)), NodeIndex: 1, Rank: 5, Node: "n2"}
	for _, test := range []struct {
		values        Values
		pattern, want string
		varies        bool
	}{
		{script, "%j %J %A %a %b %r %s %u %x %S", "7 7 7 4294967294 4 0 batch alice a%j 7", false},
		{script, "%N.%3N", "%N.%3N", true},
		{task, "%j %3J %A %a %b %r %2s", "9 009.4 7 123 3 2 04", false},
		{task, "%3b/%2r/%N/%n/%99999999999999999999t", "003/02/n2/1/0000000005", true},
		{task, "%%t %q 100% %4", "%t %q 100% %4", false},
		{task, `\%t`, "%t", false},
	} {
		if got, varies := test.values.Expand(test.pattern), VariesByTask(test.pattern); got != test.want || varies != test.varies {
			t.Errorf("%s gives %q and varies=%t, want %q and %t", test.pattern, got, varies, test.want, test.varies)
		}
	}
}
