// Package sprio lists the factors of waiting jobs' priorities. It is not for outside programs.
package sprio
