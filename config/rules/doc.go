// Package rules compiles and runs a site's submit rules, whose expressions are in the expr language.
// It is not for outside programs.
//
// A [Rule] looks at one [Job]: a job as it would be in one partition, at one size and at one time. It
// either rejects that job or sets fields of its specification. Which partitions, sizes and times a rule
// is asked about is up to its callers. Admission runs every rule, at the least size that the job could
// have. The scheduler runs [Set.OnSize] again at the size of each placement that it considers.
//
// An expression always terminates, and can read nothing but the Job that it is given. The Job also supplies the time
// that now() returns.
package rules
