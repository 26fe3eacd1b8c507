package step

import (
	"strings"
	"testing"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

func TestOneUsersStepsLeaveRoomInTheKeeper(t *testing.T) {
	for said, each := range map[string]holding{"the limit is 3072 MiB": {bytes: 1 << 20}, "open files": {files: 1}} {
		var keeper shares
		first, second := &share{shares: &keeper, uid: 1}, &share{shares: &keeper, uid: 2}
		var err error
		for err == nil {
			err = first.take(each)
		}
		if !strings.Contains(err.Error(), said) || first.held.bytes > userBytes || first.held.files > quota.FileLimit()*2/3 {
			t.Errorf("with %+v held, got %v", first.held, err)
		}
		if err := second.take(each); err != nil {
			t.Errorf("another user got %v", err)
		}
		first.close()
		first.giveBack(1)
		if left := keeper.byUID[1]; left != (holding{}) || keeper.files != each.files {
			t.Errorf("a closed share holds %+v", left)
		}
	}
}

func TestARequestOfTooManyEntriesIsNotDecoded(t *testing.T) {
	const commandField, tasksField = 2, 1
	var words []byte
	for range limits.Entries + 1 {
		words = protowire.AppendBytes(protowire.AppendTag(words, commandField, protowire.BytesType), nil)
	}
	wire, request := protowire.AppendBytes(protowire.AppendTag(nil, tasksField, protowire.BytesType), words), new(peer.RunRequest)
	err := boundedCodec{encoding.GetCodecV2(protocodec.Name)}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire)}, request)
	if err == nil || request.Tasks != nil {
		t.Errorf("the request was decoded: %v", err)
	}
}

func TestOnlyRecentStepsAreRemembered(t *testing.T) {
	var begun recent[int]
	const steps = 3*recentKeys + 1
	for number := range steps {
		begun.add(number)
	}
	if !begun.has(steps-recentKeys) || begun.has(steps) || len(begun.newer)+len(begun.older) > 2*recentKeys {
		t.Errorf("it holds %d and %d steps", len(begun.older), len(begun.newer))
	}
}
