// Package recurrence works out when an advance reservation holds, and keeps the time zone of a crontab. It is not for outside programs.
//
// A reservation that repeats keeps its times on the wall clock, which daylight saving moves. Controllers must agree on
// those times whatever their own zones and tables of zones are. So a reservation carries the changes of its zone for
// the next decades, which [Zone] reads once, when it is made. All else here is arithmetic on integers, and fit for Apply.
//
// Times are nanoseconds since 1970, unless a name says otherwise.
package recurrence
