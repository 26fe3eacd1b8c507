// Package keeper runs a node's jobs in a small process that outlives the agent, and gives the agent
// its handle on such processes. It is not for outside programs.
//
// A keeper owns its jobs' processes, time limits, lease and exit statuses. It holds to these rules:
//
//   - Nothing of an attempt runs before the keeper has synced a record of it, so an attempt of which
//     no keeper has a record has never started.
//   - A prolog or script starts only under a live lease of the attempt's epoch.
//   - An attempt is reported as ended only when its processes are gone and its epilog has run.
//   - No job outlives its keeper. A watchdog, which is the keeper's parent and so inherits its
//     orphans, kills them if the keeper dies, or fails to act when its lease runs out.
//
// A keeper exits when it has no live attempt and either no agent or the order to retire. Its journal
// stays until the leader has confirmed every result in it.
package keeper
