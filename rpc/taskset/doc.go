// Package taskset does arithmetic on the indexes of job arrays. It is not for outside programs.
//
// A set is a slice of ranges. It is normal when the ranges are in order, their spans do not overlap,
// every step is at least one and every last index is a member. Normalize makes a set normal; every
// other function takes normal sets and gives normal ones. No function changes its arguments or their
// elements, and a result may share elements with an argument.
//
// Replicated state is computed with these functions, so the ranges that they return for given
// arguments must stay the same from release to release.
package taskset
