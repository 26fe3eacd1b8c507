// Package faults runs real daemons on hosts made of namespaces, causes faults among them, and checks the promises of
// docs/guarantees.md against what the jobs themselves recorded. Its tests have the build tag faults, and need root and
// nftables; make test-faults runs them. It is not for outside programs.
//
// TestThePromisesHoldUnderFaults puts these parts together:
//
//	site_test.go          the hosts and their daemons
//	workload_test.go      submits jobs, whose scripts in testdata record each start and end
//	nemesis_test.go       causes random faults and heals them. "Nemesis" is Jepsen's word for that part
//	evidence_test.go      compares the jobs' records with the cluster's account of them
//	linearizable_test.go  makes calls through several hosts, and checks that their results are linearizable
//
// resume_test.go has jobs resume on a spare node, with fence programs that work, fail, hang or outlast their leader.
package faults
