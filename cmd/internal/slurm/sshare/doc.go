// Package sshare prints a fairshare tree. It is not for outside programs.
//
// A tree's levels need not be accounts and users. Any level but a user is printed under Account.
package sshare
