// Package upgrade takes a busy cluster through an upgrade, a rollback and a finalization. Its tests have
// the build tag upgrade, since they build a second release. It is not for outside programs.
package upgrade
