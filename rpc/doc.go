// Package rpc is Quorate's public gRPC API, quorate.v1. Outside programs may import it, and every
// name in it keeps its meaning in later releases. Most will want the SDK in rpc/client.
//
// The messages are generated from rpc/proto/quorate/v1, whose comments are the reference. The few
// functions beside them turn refusals into errors and back, and give states their Slurm names.
package rpc
