// Package mail sends the mail that jobs ask for, through the site's program. It is not for outside
// programs.
//
// Only the leader sends, and it keeps no record, so a notice is sent at most once: one that is due just
// as the leader changes may be lost. Each user has a backlog of their own, so an array's mail neither delays nor crowds
// out another user's.
package mail
