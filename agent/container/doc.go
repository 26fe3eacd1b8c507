// Package container holds what a node knows of containers: its store of images, how Apptainer is called, and the helpers that run
// as a job's owner. Package launch decides when each is used. It is not for outside programs.
//
// # The life of a container
//
//  1. The image is identified: a file by its path, size and times ([FileID]), a tag by its digest ([DigestCommand]). A directory
//     is used in place, and skips step 2.
//  2. Unless the [Store] has it, Apptainer unpacks it there ([Runtime.UnpackCommand], [Runtime.FetchCommand]). A directory runs
//     without FUSE and without a setuid helper.
//  3. Apptainer starts the container ([Runtime.HoldCommand]), with an overlay that takes its changes. Its only process is the
//     holder, which writes a [Report] of the image's variables, directory and entry point, and then waits to be killed.
//  4. The script or each task joins the holder's namespaces by nsenter ([Runtime.EnterCommand]), and replaces that with its own
//     program.
//
// Tasks join, and are not each run by Apptainer, for three reasons. MPI's shared memory and CUDA's IPC need the tasks of a node in
// one user namespace. An overlay can be mounted only once. And with no process between the keeper and a task, its signals, terminal,
// exit status and usage are those of any task, and its command and variables never reach Apptainer's shell interpreter.
//
// # Trust
//
// All of this runs as the job's owner, with a fixed environment, so Apptainer and the registry give a user nothing that they
// could not get by hand. The helpers are this binary, picked by [Intercept]. The owner can tamper with them, so their output is
// bounded, and is used only for that owner's processes. The keeper itself only makes, measures and removes the store's directories.
package container
