// Package upgrade takes a busy cluster through an upgrade, a rollback and a finalization. Its tests have the build tag
// upgrade, since they build other releases; make test-upgrade runs them. It is not for outside programs.
//
// releases_test.go builds the last release from its commit, and a pretended next release, which is this source with one more
// cluster version. So this source is tested as both the newer and the older side of an upgrade. The other tests have the last
// release and this one apply the same log, restore the same backup, and share a node with a keeper of the last release.
package upgrade
