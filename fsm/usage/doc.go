// Package usage keeps the past use of resources by which fairshare ranks jobs. It is a part of the replicated
// state, and not for outside programs.
//
// Usage is billing multiplied by time, and it decays by half in each half-life. It is kept in one [Charge] for each
// combination of fairshare tree, account, group, partition, QOS and user. A Charge holds its usage at one time, and
// the rate at which running jobs add to it. Its usage at any later time follows from those two, so the passing of
// time needs no command. Only the start and the end of an attempt change a Charge, and each happens once.
//
// Every controller must get the same figures, and floating point may round differently on another processor. So
// all arithmetic here is in integers.
//
// [Table] holds the charges. A [Sample] is the table frozen at one time, which package server/fairshare ranks.
package usage
