// Package auth says who is at the other end of a connection. It is not for outside programs.
//
// Hosts prove themselves by mutual TLS under the cluster's own certificate authority. A certificate
// holds the host's name and role, and no address, so a host may move. The server name that a client
// asks for stands for a role. The leader renews certificates, and tells every host which are revoked.
//
// Users have no keys. The daemon on a user's host learns the uid from the kernel and vouches for it
// in the metadata of the call. This package reports such a claim together with the host that made
// it; how far a host of that role is believed is for the controller to decide.
package auth
