// Package suggest finds the name that a mistyped word was probably meant to be. It is not for outside
// programs.
package suggest
