// Package view fetches jobs, nodes and reservations, and works out what the commands show of them, so
// that squeue, sinfo and scontrol agree. It is not for outside programs.
//
// The types whose names end in JSON are the output of --json. Their keys are permanent: a key may be
// added, but none changes its name or its meaning.
package view
