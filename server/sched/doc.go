// Package sched decides which jobs start, where, and why the others wait. It is not for outside programs.
// docs/scheduling.md describes the policy as a site sees it, and this page how the code carries it out.
//
// # Entry points
//
// Everything here is a function of one view of the state and a time, in nanoseconds since 1970. It reads no clock,
// changes no state and depends on no map's order. All of it is safe for concurrent use.
//
//   - [Plan] makes one pass over the queue, and returns the jobs to start and to preempt. The leader commits that
//     as an fsm.Schedule, whose every decision the state machine checks again. Then the leader plans again.
//   - A [Planner] is Plan for the leader, beside users who may be heavy or hostile. It alone keeps state between passes,
//     and is not safe for concurrent use.
//   - A [Forecast] makes the same pass but keeps its workings, and answers from them why a job waits and when it
//     should start. So an explanation cannot disagree with a decision.
//   - [Admit] says whether a job could ever run, were the cluster empty.
//
// # From a request to a placement
//
// Take sbatch -n 16 --mem-per-cpu=2G -t 1:00:00. Each step below makes a type from the one before.
//
//  1. A request (request.go) is the job's rpc.Resources with every default and implication worked out: between 1 and
//     16 nodes, 16 tasks of one CPU, 2 GiB for each CPU. The meaning of a new option belongs here.
//  2. A shape (shape.go) is a request in one partition, together with the nodes on which the job has failed. It holds
//     the pool of nodes that could take a part of the job, or the reason why the job can never run. The site (site.go)
//     is the cluster's layout in arrays. It compiles a shape once for all jobs with one fsm.Class.ShapeKey, whatever their
//     times, and for all amounts of memory that fit on each node equally often (figures.go).
//  3. A base (demand.go) is a compiled shape within one pass. A demand is a base with a job's own fsm.Figures, here the
//     hour and the 2 GiB, and with what the pass has learnt about it.
//  4. The timeline (timeline.go) has what is free on each node from now on, as a resource.Vector for each stretch of
//     time. For the hour that the job would run, each node of the pool makes an offer (offer.go): the most tasks and
//     GPUs of this job that it could take. A node that can take none gives an obstacle instead, and that is what an
//     explanation prints.
//  5. The offers are sorted, and the first that add up to the job are chosen (choose.go), under as few switches as
//     possible (network.go) and within the job's blocks (see below). The result is a placement (place.go), with one holding for each node. A holding
//     is whole cores, so many on each socket (sockets.go), with GPUs near them and any generic resources (gres.go).
//  6. If the placement would exceed one of the owner's limits or break a submit rule, it is tried again on fewer or
//     smaller nodes (use.go, limits.go, rules.go).
//
// # One pass
//
// The state keeps the waiting jobs in groups, whose jobs differ only in how long they have waited. The groups of a class differ
// only in their figures, nice values and set priorities. A pass has a cursor in each group (cursor.go) and always serves the cursor whose
// job ranks best (serve.go, priority.go, guard.go). plan.go sets up a pass, and pass.run takes it from step 2:
//
//  1. Fill the timeline with the running jobs, each until its time limit, and with the advance reservations.
//  2. Serve the jobs that resume after a node failure (resume.go), and pick the nodes that are kept back for such jobs
//     (spares.go). Then serve the jobs that have preempted others in an earlier pass. Each has a claim on what its victims free (claim.go).
//  3. Serve the jobs of the partitions of the highest tier, by priority. A job that fits now starts. One that does not
//     may preempt, for nodes (preempt.go) or for a limit (limit_preempt.go). Failing that, the first few get a reserved start: the earliest time at which they fit
//     (sweep.go). Each of those three outcomes is a booking on the timeline (booking.go).
//  4. Backfill: start any other job of the tier that fits around the bookings. It cannot delay a reserved start, since
//     that is on the timeline already. Then repeat steps 3 and 4 for each lower tier.
//  5. Start any job that only its own reserved start in one partition keeps out of another.
//
// Reserved starts are not stored. Each pass works them out afresh, so a new leader has nothing to recover.
//
// # Blocks
//
// A site without blocks has none of this, and pays only for a few tests of a nil pointer (blocks.go).
//
//   - A shape without segments has a limit: the fewest blocks that would hold it in the empty cluster (block_limit.go).
//     Its offers are chosen by a bounded search over sets of blocks (block_choose.go).
//   - With segments, each block's offers are cut into segments, which are chosen as if they were nodes (block_segments.go).
//   - Packing is only in the offers' keys, which put the idle nodes of the fullest blocks first (block_packing.go).
//   - A job that takes whole blocks closes them to others through their rows of the timeline (block_exclusive.go).
//
// # Terms on a job's nodes as a set
//
// A matching OR, counts in a constraint, a list of node counts, contiguous nodes and the fewest nodes are a shape's setTerms
// (set_terms.go, features.go, feature_counts.go, contiguous.go). Every choice of offers goes through shape.pickConnected, so
// they hold alike for admission, starts, reserved starts, preemption and resuming.
//
// # Power saving
//
// A pass in which no node sleeps has none of this. Otherwise a job takes the readiest nodes that suffice, and if some of
// those sleep it gets a claim without victims in place of a start (power.go). [NodesToResume] and [NodesToSuspend] tell the
// leader which nodes to wake and to put to sleep (power_down.go).
//
// # Advance reservations, and users who share no nodes
//
//   - A reservation is an exclusion on each of its rows of the timeline, which bars all its occurrences
//     (reservation_repeats.go). One of cores or seats keeps from others only what its own jobs leave (reservation_parts.go).
//   - One with a max_start_delay lends its nodes to jobs that start at once, and its own jobs preempt those (reservation_borrow.go).
//   - A magnetic reservation opens a second set of cursors for each class that may use it (reservation_magnetic.go).
//   - If some job has exclusive_user, the pass keeps a list of who is on each node, beside the timeline (tenants.go).
//
// # What keeps a pass fast
//
// Free resources only shrink during a pass. So once a job of some demand has not fitted, no later job of that demand is
// tried. In a large class, no job that asks for at least as much is tried either (frontier.go), and such a group costs
// only its cursor. Once no job is left that could start or preempt, the pass ends, since reserved starts only serve to hold
// such jobs back. On a full cluster a pass therefore does little more than fill the timeline.
//
// What outlasts a pass is cached on the site: shapes and pools, within a budget of bytes (shape_cache.go), owners' limits,
// fairshare ranks and the running jobs' holdings. No cache changes an answer, and the site is dropped with its layout.
//
// # What one user can cost
//
//   - Each class costs a look at every node. A Planner's pass and a Forecast take a user's oldest and newest classes up to a
//     budget, and the others take turns (turns.go). The Planner rests only once each has had its turn.
//   - A user's reserved starts are bounded in nodes (reserved_starts.go), and a Schedule in decisions and nodes (plan.go).
//   - A start is dropped if its own job has changed since the plan. A user who keeps causing that is left out of a pass
//     (planner.go).
//   - A Forecast sorts only as much of the queue as a question needs (waiting.go), shares estimates between jobs of nearly
//     the same figures (estimate.go), and bounds what it keeps between questions.
//
// # Tests
//
// testdata has scenarios as text; its README gives their language. twin_test.go has a naive scheduler that tries every
// set of nodes, and property_test.go holds each pass to it on random small clusters. figures_test.go holds passes
// over long queues to ones that try every group.
package sched
