// Package limits holds the sizes past which input is refused, so that commands and controllers
// agree on them. docs/limits.md lists them for users. It is not for outside programs.
package limits

const (
	// Script is the size of a job's script in bytes.
	Script = 4 << 20
	// Environment is the size of a job's environment in bytes.
	Environment = 2 << 20
	// Spec is the encoded size of everything else in a submission, arguments included, in bytes.
	Spec = 1 << 20
	// Label is the length of a name, account, comment or reason in bytes.
	Label = 1024
	// RequestID is the length of a request id in bytes.
	RequestID = 64
	// ArrayIndex is the highest value that max_array_size may have.
	ArrayIndex = 4_000_000
	// Dependencies is the number of conditions that one job may wait for.
	Dependencies = 10_000
	// Hosts is the number of names that a host list may expand to.
	Hosts = 100_000
	// ConstraintDepth is how deeply the parentheses of a constraint may nest.
	ConstraintDepth = 32
	// GPUsPerNode is the number of GPUs in one node.
	GPUsPerNode = 64
	// Document is the size of the cluster document in bytes.
	Document = 4 << 20
	// Message is the size of one gRPC message in bytes.
	Message = 16 << 20
)
