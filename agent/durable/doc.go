// Package durable writes files so that they survive a power cut, whole or not at all. It is not for
// outside programs.
package durable
