// Package api tests the gRPC API and the dashboard that is built on it: invalid requests, batches and pages, tokens,
// the stream of events, and the limits of docs/limits.md. It holds only tests.
//
// manual_test.go uses the API from outside the repository: with grpcurl, with Python, and with Go programs that fetch
// the SDK by git. It has the build tag clients, and make test-api runs it.
package api
