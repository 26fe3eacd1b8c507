package agent

import (
	"slices"
	"sync"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/rpc/peer"
)

// checksPerUser bounds how many threads can hang on one user's paths.
const checksPerUser = 8

// pathChecks answers the leader's questions about paths that have failed on other nodes.
type pathChecks struct {
	mu      sync.Mutex
	running []*peer.PathQuery
}

// answer checks a path in the background. It drops a query that is being checked already, or that would exceed
// checksPerUser. The leader repeats a query until it has an answer.
func (p *pathChecks) answer(query *peer.PathQuery, to *outbox) {
	if !p.begin(query) {
		return
	}
	go func() {
		answer := launch.AnswerPathQuery(query)
		p.end(query)
		to.Put(&peer.SessionRequest{PathAnswer: answer})
	}()
}

func (p *pathChecks) begin(query *peer.PathQuery) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	ofUser := 0
	for _, other := range p.running {
		if other.GetNonce() == query.GetNonce() {
			return false
		}
		if other.GetUser().GetUid() == query.GetUser().GetUid() {
			ofUser++
		}
	}
	if ofUser == checksPerUser {
		return false
	}
	p.running = append(p.running, query)
	return true
}

func (p *pathChecks) end(query *peer.PathQuery) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = slices.DeleteFunc(p.running, func(other *peer.PathQuery) bool { return other == query })
}
