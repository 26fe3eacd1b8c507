// Package view fetches jobs, nodes and reservations, and works out what is shown of them, so that squeue, scontrol,
// quorate why and the dashboard agree. It is not for outside programs.
//
// Each type wraps a message of the API and adds the values that are derived from it. A [Job] knows its label, such
// as 7_[1-9%2], its elapsed time, and the paths of its files, whose defaults come from the job's dialect. A [Run] is
// one attempt as accounting lists it. A [Style] holds the clock and the formats of one listing; [Jobs] and [History]
// set its clock to the leader's, so elapsed times do not depend on this host's.
package view
