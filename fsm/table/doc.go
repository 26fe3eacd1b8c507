// Package table has the containers in which the replicated state keeps its records and indexes. It is not for
// outside programs.
//
// A [Map] and a [Set] are ordered B-trees whose zero value is empty and ready to use. They are ordered because
// every controller must visit records in the same order, which a Go map would not do.
//
// They are copy-on-write. [Fork] copies a struct that holds them, in a time that does not depend on their sizes.
// The copy and the original share the nodes of every tree, and a write to the copy first replaces the nodes on its
// path. So readers can go on using the original, with no lock, while the copy changes.
//
// That works only if the values never change in place either. To change a record, store a changed copy of it.
// [Edit] makes the copy of a protobuf message, and [AppendLatest] that of a list.
package table
