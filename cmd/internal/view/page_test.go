package view

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

func TestPageDecodesAsProtobufDoes(t *testing.T) {
	job := func(id uint64, name, user string) *rpc.Job {
		return &rpc.Job{Id: id, Spec: &rpc.JobSpec{Name: name}, Owner: &rpc.User{Name: user}, Nodes: "n1"}
	}
	sent := &rpc.ListJobsResponse{
		Jobs:          []*rpc.Job{job(1, "", "ann"), job(2, "a", "ann"), job(3, "a", "bo"), {Id: 4}, job(5, "b", "bo")},
		NextPageToken: "6", Cursor: "c",
	}
	encoded, err := proto.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	for length := range len(encoded) + 1 {
		got, want := new(rpc.ListJobsResponse), new(rpc.ListJobsResponse)
		err, wantErr := decodePage(encoded[:length], got), proto.Unmarshal(encoded[:length], want)
		if (err == nil) != (wantErr == nil) || err == nil && (!proto.Equal(got, want) || nextPageToken(encoded[:length]) != want.NextPageToken) {
			t.Fatalf("of %d bytes: %v (%v), want %v (%v)", length, got, err, want, wantErr)
		}
		if length == len(encoded) && (got.Jobs[1].Spec != got.Jobs[2].Spec || got.Jobs[0].Owner != got.Jobs[1].Owner) {
			t.Error("equal neighbours share nothing")
		}
	}
}
