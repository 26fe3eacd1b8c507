// Package sacctmgr shows and changes accounts, associations and qualities of service. It is not for
// outside programs.
//
// A change is worked out on a copy, and sent whole with the revision that it was made from, so it never
// overwrites another administrator's. One table of settings serves add, modify, show, dump and load.
package sacctmgr
