// Package sbcast copies a file to the nodes of a running job. It is not for outside programs.
package sbcast
