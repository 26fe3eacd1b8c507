// Package upgrade takes a busy cluster through an upgrade, a rollback and a finalization. Its tests have
// the build tag upgrade, since they build other releases. It is not for outside programs.
package upgrade
