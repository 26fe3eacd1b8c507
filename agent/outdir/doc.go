// Package outdir makes the missing directories of an output file, for the keeper and for srun. It acts with the rights of
// the calling thread, and is not for outside programs.
//
// A directory may be missing because its file system is not mounted. To make it would then send a job's output to the
// node's own disk, where a later mount hides it, and would keep the node's fault from being noticed. So nothing is made:
//
//   - in place of the job's working directory, or of the target of a symbolic link;
//   - at or below a mount point of /etc/fstab on which nothing is mounted;
//   - directly in /, or in an empty directory of root's on the root file system, which is how any other mount point looks
//     while it is unused. The working directory, /tmp and /var/tmp, and all below them, are exempt.
//
// A directory that autofs serves needs no rule, since only its daemon can make anything there.
//
// A refusal is an ENOENT like that of the file itself. So the leader treats it as any other path that a node lacks, and asks
// other nodes, which answer with [Check].
package outdir
