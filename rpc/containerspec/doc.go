// Package containerspec says what an rpc.Container means, so that commands, controllers and nodes agree on it. It reads the
// name of an image ([ParseImage]), bounds and checks the fields ([Check]), and lays a step's options over its job's ([OfStep]).
// It is not for outside programs.
package containerspec
