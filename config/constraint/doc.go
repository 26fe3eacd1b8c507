// Package constraint reads the text of --constraint, and tests a node's features against it. It is not for outside programs.
//
// The scheduler uses it to pick a job's nodes, and a keeper to pick a step's among those, so a text means the same to both.
package constraint
