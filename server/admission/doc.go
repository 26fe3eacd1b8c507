// Package admission decides whether a job may be in the queue, and with which settings. It is not for
// outside programs.
//
// [Admit] is the one way in. Submitting a job, previewing one, changing one and requeueing a finished one
// all call it, so none of them can do what another would refuse. It is a pure function of a view of the
// state, a request and a time: it reads no clock, does no I/O and changes none of its arguments. The
// caller resolves the owner beforehand, and logs the specification that comes back.
//
// For a job that is to wait, Admit takes these steps:
//
//  1. Work out what the user asks for. For a job that exists, that is what they asked for before the
//     rules changed it, with the update on top. So a rule's effect ends when its condition does.
//  2. Check the values, and fill in the default partition, account and quality of service, and whether it may be requeued.
//  3. Run the site's submit rules, separately for each partition. A rule that rejects the job takes
//     that partition from it, and one that sets a field sets it only there.
//  4. Check the owner's association and each partition's access lists, which may take more partitions.
//  5. Ask the scheduler whether the job could ever run, within its limits, in one that is left. With
//     enforce_all_partitions it may lose none, and must fit in each.
//
// A running job has its place already, so only the changed values and the rules are checked.
//
// Three things are left to others. Whether a quota has room for one more job depends on the order of the
// log, so Apply checks that. Dependencies on jobs that have left the state need the history, which the
// caller reads. And a placement may be larger than the least size that the rules see here, so the
// scheduler asks the rules again for each.
package admission
