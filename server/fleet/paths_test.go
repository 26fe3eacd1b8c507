package fleet

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/rpc/peer"
)

func TestWhatOtherNodesSayDecidesAFailedPath(t *testing.T) {
	const stands, failedLaunch, rare = "stands", "failed launch", "rare"
	for _, test := range []struct {
		answers                     tally
		rejected, atVersion1, ready string // the outcomes of a rejection, of the same before finalizing, and of a ready node
	}{
		{tally{usable: 1}, failedLaunch, failedLaunch, failedLaunch},
		{tally{usable: 2, unusable: 1}, failedLaunch, failedLaunch, failedLaunch},
		{tally{usable: 1, unusable: 1}, rare, stands, stands},
		{tally{usable: 3, sameMount: 1}, failedLaunch, failedLaunch, failedLaunch},
		{tally{usable: 3, sameMount: 3}, rare, stands, rare},
		{tally{usable: 1, sameMount: 1, unusable: 2}, rare, stands, stands},
		{tally{unusable: 1}, stands, stands, stands},
		{tally{}, failedLaunch, failedLaunch, stands},
	} {
		outcome := func(report *peer.Report, mayMarkRare bool) string {
			amend(report, test.answers, mayMarkRare)
			switch {
			case report.Phase != peer.Phase_PHASE_ENDED || report.Ending != peer.Ending_ENDING_LAUNCH_FAILED:
				return stands
			case report.PathIsRare:
				return rare
			default:
				return failedLaunch
			}
		}
		got := [3]string{
			outcome(&peer.Report{Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_REJECTED}, true),
			outcome(&peer.Report{Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_REJECTED}, false),
			outcome(&peer.Report{Phase: peer.Phase_PHASE_READY}, true),
		}
		if got != [3]string{test.rejected, test.atVersion1, test.ready} {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestAnInquiryOutlastsLostQueriesAndSilentNodes(t *testing.T) {
	for _, test := range []struct {
		nodes []string
		want  tally
		takes time.Duration
	}{
		{[]string{"has", "lacks"}, tally{usable: 1, unusable: 1}, queryPause},
		{[]string{"has", "has too", "hung"}, tally{usable: 2}, queryPause},
		{[]string{"lacks", "hung", "absent"}, tally{unusable: 1}, queryPause + otherAnswersWait},
		{[]string{"hung", "absent"}, tally{}, firstAnswerWait},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPathChecks()
			p.connect("hung", make(chan *peer.PathQuery, 1))
			for node, usable := range map[string]bool{"has": true, "has too": true, "lacks": false} {
				queries := make(chan *peer.PathQuery, 1)
				defer close(queries)
				p.connect(node, queries)
				go func() {
					<-queries // It misses the first, and answers each of the others twice.
					for query := range queries {
						p.recordAnswer(node, &peer.PathAnswer{Nonce: query.Nonce, Usable: usable})
						p.recordAnswer(node, &peer.PathAnswer{Nonce: query.Nonce, Usable: usable})
					}
				}()
			}
			began := time.Now()
			if got := p.ask(t.Context(), test.nodes, nil, nil); got != test.want || time.Since(began) != test.takes {
				t.Errorf("%q: got %+v after %v", test.nodes, got, time.Since(began))
			}
		})
	}
}
