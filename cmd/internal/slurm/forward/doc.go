// Package forward is the submitter's end of --x11, for srun and salloc. It has each node keep a display for the job, and carries each
// connection that is made there to the display that $DISPLAY names here. It is not for outside programs.
//
// Package x11 explains the cookies.
package forward
