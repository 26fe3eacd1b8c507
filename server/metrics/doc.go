// Package metrics serves a controller's Prometheus metrics, health checks and profiles over HTTP. It
// is not for outside programs.
//
// What describes the cluster is read at each scrape from this controller's own copy of the state,
// without the leader and without a lock. The time of a scrape depends on the numbers of nodes, running jobs and
// groups in the queue, and not on how many jobs wait. No label holds a user's text.
package metrics
