// Package x11 knows as much of the X Window System as forwarding a display takes: the name of a display, the request with which a
// client opens a connection, and the files that hold cookies. It is not for outside programs.
//
// A forwarded display has two cookies. The node makes one up for the job, checks it in each client's opening request, and passes the
// request on without it. The submitter's srun or salloc then puts in the cookie of the real display, which never leaves its host.
package x11
