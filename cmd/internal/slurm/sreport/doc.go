// Package sreport sums the history of jobs by account and by user. It is not for outside programs.
//
// Every attempt counts for the part of its time that lies within the period, running ones too.
package sreport
