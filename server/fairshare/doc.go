// Package fairshare ranks the members of a tree by their usage against their shares. It is not for
// outside programs. docs/fairshare.md describes the method, which is that of Slurm's Fair Tree: siblings
// are ordered, and then everything below a better one goes before everything below a worse one.
//
// The state machine keeps the usage. This package only reads it, so it may use floating point and may
// change between releases.
package fairshare
