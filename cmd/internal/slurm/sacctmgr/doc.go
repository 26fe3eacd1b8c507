// Package sacctmgr shows and changes accounts, associations and qualities of service. It is not for
// outside programs.
//
// A command fetches all accounts into a draft, edits the draft, and sends the differences in one request. The request
// names the revision that was fetched, so it never overwrites another administrator's change. One table of settings
// serves add, modify, show, dump and load.
package sacctmgr
