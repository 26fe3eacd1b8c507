package rpc

// FieldPriority is the field of the Failure that refuses to set a job's priority.
const FieldPriority = "spec.priority"
