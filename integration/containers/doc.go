// Package containers tests jobs and steps that run in containers. The tests without a build tag give the nodes a stand-in for
// Apptainer, which records how it is called. Those with the tag containers run the real one as ordinary users, and need root and
// .ci/install. Every image comes from a file that the test has made, or from its own registry on loopback.
package containers
