package fleet

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// firstAnswerWait is how long nodes have to look at a path, which allows for an automounter. Once one has
	// answered, the others have otherAnswersWait, so that a hung node does not hold up every task of an array.
	firstAnswerWait, otherAnswersWait = 5 * time.Second, time.Second
	// queryPause is the time between repeats of a query, which a node may miss or drop.
	queryPause = 100 * time.Millisecond
)

// pathChecks is one term's questions about paths.
type pathChecks struct {
	mu    sync.Mutex
	nodes map[string]chan<- *peer.PathQuery // those that have a session
	open  map[uint64]*pathCheck             // by nonce
}

// pathCheck is one question, to several nodes.
type pathCheck struct {
	query      *peer.PathQuery
	unanswered map[string]bool       // guarded by pathChecks.mu
	answers    chan *peer.PathAnswer // has room for all
}

// tally counts the nodes that have answered.
type tally struct {
	usable, unusable int
	sameMount        int // of those that can use it
}

// showsMissingMount reports whether most have the path on a mount that the node where it failed lacks.
func (t tally) showsMissingMount() bool { return 2*(t.usable-t.sameMount) > t.usable+t.unusable }

func newPathChecks() *pathChecks {
	return &pathChecks{nodes: map[string]chan<- *peer.PathQuery{}, open: map[uint64]*pathCheck{}}
}

// connect lets a node be asked, until the returned function is called.
func (p *pathChecks) connect(node string, queries chan<- *peer.PathQuery) (disconnect func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nodes[node] = queries
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.nodes, node)
	}
}

// recordAnswer takes a node's answer, if it was asked.
func (p *pathChecks) recordAnswer(node string, answer *peer.PathAnswer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	asked := p.open[answer.Nonce]
	if asked == nil || !asked.unanswered[node] {
		return
	}
	delete(asked.unanswered, node)
	asked.answers <- answer
}

// ask has some nodes look at a path. It returns when all have answered, most can use it, or the time is up.
func (p *pathChecks) ask(ctx context.Context, nodes []string, user *rpc.User, path *peer.JobPath) tally {
	asked := p.begin(nodes, &peer.PathQuery{Nonce: rand.Uint64(), User: user, Path: path})
	defer p.end(asked)
	p.send(asked)

	var count tally
	timeout, repeats := time.After(firstAnswerWait), time.Tick(queryPause)
	for count.usable+count.unusable < len(nodes) && 2*count.usable <= len(nodes) {
		select {
		case answer := <-asked.answers:
			if count == (tally{}) {
				timeout = time.After(otherAnswersWait)
			}
			switch {
			case !answer.Usable:
				count.unusable++
			case answer.SameMount:
				count.usable++
				count.sameMount++
			default:
				count.usable++
			}
		case <-repeats:
			p.send(asked)
		case <-timeout:
			return count
		case <-ctx.Done():
			return count
		}
	}
	return count
}

func (p *pathChecks) begin(nodes []string, query *peer.PathQuery) *pathCheck {
	asked := &pathCheck{query: query, unanswered: map[string]bool{}, answers: make(chan *peer.PathAnswer, len(nodes))}
	for _, node := range nodes {
		asked.unanswered[node] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[query.Nonce] = asked
	return asked
}

func (p *pathChecks) end(asked *pathCheck) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, asked.query.Nonce)
}

func (p *pathChecks) send(asked *pathCheck) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for node := range asked.unanswered {
		select {
		case p.nodes[node] <- asked.query:
		default: // It has no session, or a full queue.
		}
	}
}
