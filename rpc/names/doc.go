// Package names says which names the accounts may hold. Those go into lists of options, paths of trees and parsable
// output, so they hold no separators. It is not for outside programs.
package names
