// Package auth says who is at the other end of a connection. It is not for outside programs.
//
// # Hosts
//
// Hosts prove themselves by mutual TLS under the cluster's own certificate [Authority], whose key every controller holds. The
// keys for gossip and for tokens are derived from that key. A certificate holds the host's name and [Role], and no address,
// so a host may move. A client therefore checks a server by its role, which the TLS server name stands for.
//
// A host joins with a join token, which holds an [Invitation]. It makes a [HostKey], and the authority answers with a [Grant]
// that holds the certificate. From then on the host's [Credentials], which [Load] reads from its keys directory, give it its
// TLS configurations, and sign its direct messages to other hosts.
//
// The leader renews certificates, and sends every host a [TrustBundle], which says among other things who is revoked. A renewal
// keeps the number of the host's [Enrolment], and a revocation voids every certificate of that host with a lower number than
// its own. So a host that joins again is not affected by its earlier revocation.
//
// # Users
//
// Users have no keys. The daemon on a user's host learns the uid from the kernel, and vouches for it in the metadata of the
// call ([WithCaller]). [CallerOf] reports such a claim together with the host that made it. How far a host of that role is
// believed is for the controller to decide.
//
// A program outside the cluster has no such daemon. It sends a signed [Token] that names its user.
package auth
