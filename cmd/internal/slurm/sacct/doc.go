// Package sacct lists jobs past and present, with their steps. It is not for outside programs.
//
// A line is one run of a job, or one of that run's steps. Without --duplicates a job shows only its
// latest run that passes the filters.
package sacct
