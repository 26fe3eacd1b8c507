// Package hostlist reads and writes host lists such as "node[01-16],login[1-2]-ib". Outside programs
// may import it.
//
// A list is names separated by commas or white space. A name may hold any number of bracketed sets
// of numbers and ranges; the first number of a range gives the width to which its members are padded
// with zeros. For valid names, Expand(Compress(names)) is names again.
package hostlist
