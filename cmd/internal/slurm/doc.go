// Package slurm is the registry of Slurm's commands, which are clients of Quorate's API. It is not for outside
// programs.
//
// Each command is a package below this one, with a function New that describes it as a console.Command. [Main] picks
// the command by the name that the program was run under. Only the code that runs, links or documents the commands
// imports this package, and only the REST server imports the packages below it; imports_test.go checks that.
//
// # What a command is made of
//
// A command only parses and prints. It is built from packages in cmd/internal that any front end may use:
//
//   - getopt reads a command line and variables, from a table with one row for each option.
//   - notation parses and formats values such as times, job ids and dependencies.
//   - request builds a job's request from typed options and an origin, as a pure function.
//   - view fetches jobs and nodes, and works out what is shown of them.
//   - table prints rows, from a table with one row for each output field.
//   - console holds the streams and the connection, and turns an error into lines and an exit status.
//
// Two packages below this one are shared by several commands. joboptions is the table of the options that describe
// a job. allocation gets a job that has no script, and keeps streams to its nodes.
//
// Help, man pages, completions and the reference in docs/slurm.md are generated from the tables.
//
// # Start-up time
//
// A command must start in a few milliseconds. Tables are therefore built by functions, and only for the command that
// runs. No command imports the daemons' libraries or package config.
package slurm
