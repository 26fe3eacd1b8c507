// Package receiver writes a file that sbcast or srun --bcast sends to a node. It is not for outside programs.
//
// The keeper does not write the file itself. It starts a receiver, which is this binary under another name, as the job's owner, in
// the job's cgroup and among its mounts. So the file is made with the owner's rights alone, what it takes of a file system in
// memory counts against the job, and a file system that hangs holds up nothing but that process.
//
// A receiver reads peer.SendFileRequests from its standard input, each after its length. It writes a temporary file in the
// same directory, and renames that once the last byte has come. If its input ends sooner, it removes the file. Its exit status
// is the number of the error that stopped it.
package receiver
