// Package scancel cancels or signals jobs. It is not for outside programs.
//
// A filter that is given never matches more than it names: an empty value is an error, not "any".
package scancel
