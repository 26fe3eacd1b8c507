// Package schema reads the marks that quorate/v1/options.proto puts on fields and on the values of enums.
// It is not for outside programs.
//
// Each field that the replicated state can hold is marked with the cluster version that brought it. From
// those marks, [Needs] works out which version an encoded message needs, and fails on a field that this
// build does not know. The leader asks it before it proposes a command, and every controller before it
// applies one or loads a snapshot. So nothing reaches a controller that would read only a part of it.
//
// [Trim] removes what is too new from a message that may lose it, such as a newer agent's hello.
// [Editable] says which fields of a job an update may replace.
package schema
