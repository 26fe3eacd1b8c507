package schema_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/schema"
)

func needs(t *testing.T, message proto.Message) schema.Need {
	t.Helper()
	encoded, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	need, err := schema.Needs(message.ProtoReflect().Descriptor(), encoded)
	if err != nil {
		t.Fatal(err)
	}
	return need
}

func TestTrimLeavesWhatAVersionKnows(t *testing.T) {
	request := &peer.SessionRequest{Hello: &peer.Hello{BootId: "boot", GossipAddress: "192.0.2.1:1"}}
	if need := needs(t, request); need.Version != 2 || need.Cause.Name() != "gossip_address" {
		t.Errorf("with a nested field of version 2, the need is %v", need)
	}
	request.Hello.ProtoReflect().SetUnknown([]byte{0xf8, 0x7f, 1})
	schema.Trim(request, 2)
	if request.Hello.GossipAddress == "" || len(request.Hello.ProtoReflect().GetUnknown()) > 0 {
		t.Errorf("trimmed to version 2, it is %v", request)
	}
	schema.Trim(request, 1)
	if need := needs(t, request); need.Version != 1 || request.Hello.BootId != "boot" {
		t.Errorf("trimmed to version 1, it is %v and needs %v", request, need)
	}
}

func TestOnlyMarkedFieldsOfAJobAreEditable(t *testing.T) {
	fields := new(rpc.JobSpec).ProtoReflect().Descriptor().Fields()
	if !schema.Editable(fields.ByName("comment")) || schema.Editable(fields.ByName("array")) {
		t.Error("the comment must be editable, and the array's tasks not")
	}
}
