package placement

import (
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc/peer"
)

func TestTasksTakeAListInOrderAndStartOver(t *testing.T) {
	sets := []*peer.IdSet{{Ids: []uint32{7}, Repeat: 2}, {Ids: []uint32{8}}, {Ids: []uint32{9}, Repeat: 1}}
	var got []uint32
	for task := range 10 {
		got = append(got, setOf(sets, task)...)
	}
	if want := []uint32{7, 7, 8, 9, 7, 7, 8, 9, 7, 7}; !slices.Equal(got, want) || setOf(nil, 3) != nil {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAListThatRepeatsANumberIsRefused(t *testing.T) {
	shape := &peer.StepShape{MemoryBinding: &peer.MemoryBinding{Sets: []*peer.IdSet{{Ids: []uint32{0, 0}}}}}
	if _, err := Place(Job{}, shape, nil); err == nil || !strings.Contains(err.Error(), "must rise") {
		t.Errorf("got %v", err)
	}
}
