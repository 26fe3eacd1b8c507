// Package cron works out the times of a crontab entry. It is not for outside programs.
//
// Only the leader asks, and the log holds the answer as a job's begin time. The time zone is a list of offsets that the
// table carries (see package rpc/recurrence), so that every leader finds the same times whatever its own zone is.
//
// When the clocks change, an entry that runs in every hour keeps its pace. Any other runs once: at the first of two times
// that read alike, and for a time that is skipped, as long after the change.
package cron
