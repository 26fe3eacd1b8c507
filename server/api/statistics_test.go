package api

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/rpc"
)

func TestOnlyALaterPageCountsAsALongListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Statistics
		s.noteRequest(&rpc.ListJobsRequest{})
		s.noteRequest(&rpc.GetStatisticsRequest{})
		if s.Listing() {
			t.Error("a first page counts")
		}
		s.noteRequest(&rpc.ListHistoryRequest{PageToken: "5000"})
		if !s.Listing() {
			t.Error("a later page does not count")
		}
		time.Sleep(listingPause)
		if s.Listing() {
			t.Error("a listing that has ended still counts")
		}
	})
}
