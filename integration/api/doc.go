// Package api tests the API from outside the repository: with grpcurl, with Python, and with Go programs
// that fetch the SDK by git. Its tests have the build tag clients, and make test-api runs them.
package api
