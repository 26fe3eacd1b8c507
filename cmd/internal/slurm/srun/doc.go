// Package srun runs a step: tasks on a job's nodes, with their input and output here. Outside a job it
// gets one first. It is not for outside programs.
//
// srun is the hub of its step. It has the job's first node lay the step out, and then keeps a channel to
// each node of the layout. Nodes never talk to each other, so whatever one must know of another, such as
// a failed task or a PMI fence, passes through here.
//
// Memory is bounded in both directions. Output is confirmed to a node only when it has been written, and
// a node holds its tasks back while too much is unconfirmed. Input is read only as tasks take it.
//
// sattach is here too, since it prints output and reads input as srun does. It is no hub: it only follows each node of a step.
package srun
