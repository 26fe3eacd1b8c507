// Package getopt reads a command line as GNU getopt_long does, from a table with one row for each
// option. It is not for outside programs.
//
// Short options cluster, values may be attached, and a long option may be cut to any prefix that
// names only it. Scanning changes nothing; a caller applies what was found in the order of its
// precedence.
package getopt
