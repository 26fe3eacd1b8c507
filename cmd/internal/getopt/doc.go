// Package getopt reads a command line as GNU getopt_long does, from a table with one row for each option. It is not
// for outside programs.
//
// A row gives an option's spellings and variables, a [Setter] that stores its value, and its help:
//
//	getopt.New("-p --partition=LIST $SQUEUE_PARTITION", getopt.List(&partitions), "only these partitions")
//
// [Ignore] and [Refuse] make rows for options that have no effect or are an error, each with its reason.
//
// Reading takes two steps. [Table.Scan] and [Table.FromEnvironment] find the uses of options, and change nothing.
// [Apply] then calls their Setters. A command that has several sources of options applies the weakest first.
//
// Short options may be clustered, values may be attached, and a long option may be abbreviated to any prefix that no
// other option has.
package getopt
