// Package table prints listings whose columns the user chooses. It is not for outside programs.
//
// A command declares a [Set] of fields. Each [Field] has a letter, a name, a header, and a function that gets its text
// from a row. The same set parses the user's format, sorts the rows, and lists the fields in the command's help.
//
// There are two styles of output:
//
//   - A [Layout] follows a format of -o or -O, such as "%.10i %j", as in squeue and sinfo. An [Order] follows --sort.
//   - A [Ruled] table has fixed columns and a rule under its header, or delimiters in place of padding, as in sacct.
//
// Control characters in a field's value are replaced, because the value may be another user's text. Those in the
// format's own text are printed as they are.
package table
