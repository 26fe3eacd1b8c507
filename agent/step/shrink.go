package step

import "github.com/quorate/quorate/agent/variables"

// drop is Set.Follow for the nodes that the job has given up, on the first node. Those end their own tasks, and the
// clients of their steps hear of it from them.
func (rs *reservations) drop(nodes []string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if len(nodes) <= len(rs.dropped) { // The list only grows.
		return
	}
	rs.makePool()
	for _, node := range nodes[len(rs.dropped):] {
		rs.pool.Drop(node)
	}
	a := &rs.set.attempt
	job := variables.Subject{Key: a.Key, Launch: a.Plan.GetLaunch(), Node: a.Plan.GetNode()}
	rs.dropped, rs.resized = nodes, job.OfJobWithout(nodes)
	rs.placeWaiting()
}
