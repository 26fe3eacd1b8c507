// Package faults runs real daemons on hosts made of namespaces, does to them what the world does, and
// checks the promises against what the jobs themselves recorded. Its tests have the build tag faults, and
// need root and nftables. It is not for outside programs.
package faults
