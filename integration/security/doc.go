// Package security tests the boundaries that docs/security.md lists: what each port admits, which role may make each
// call, what one user can do to another, and how hosts join and are revoked. It holds only tests.
//
// A new call of the API fails TestEveryCallAdmitsExactlyItsRoles until it has a row in the table in roles_test.go.
package security
