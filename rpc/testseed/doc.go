// Package testseed gives randomized tests their seeds. Only tests import it. It lies in the lowest folder of the
// layout so that the tests of every layer may.
//
// By default every seed is fixed, so a test tries the same cases in each run. The environment variable TEST_SEED
// replaces those seeds. CI sets it to a fresh number and prints it, so each run of CI tries new cases. A test that
// fails prints the number too, and this repeats its cases:
//
//	TEST_SEED=1234 go test ./server/lease
//
// A test takes one generator from [Rand], a seed for each of its cases from [Range], or calls [Rapid] before it
// uses pgregory.net/rapid.
package testseed
