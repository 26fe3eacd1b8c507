package server

import "testing"

func TestTheCollectorsHeadroom(t *testing.T) {
	for _, want := range []struct {
		liveMiB, headroomMiB uint64
		bulk                 bool
	}{
		{liveMiB: 8, headroomMiB: 32},
		{liveMiB: 300, headroomMiB: 99},
		{liveMiB: 1024, headroomMiB: 256},
		{liveMiB: 2000, headroomMiB: 400},
		{liveMiB: 8, headroomMiB: 32, bulk: true},
		{liveMiB: 80, headroomMiB: 160, bulk: true},
		{liveMiB: 512, headroomMiB: 256, bulk: true},
		{liveMiB: 2000, headroomMiB: 400, bulk: true},
	} {
		if got := want.liveMiB * uint64(gcPercent(want.liveMiB<<20, want.bulk)) / 100; got != want.headroomMiB {
			t.Errorf("%+v: the headroom is %d MiB", want, got)
		}
	}
}
