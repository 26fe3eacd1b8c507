package containerspec

// What a node tells the commands that run in a job with a container.
const (
	// JobVariable is set in a job whose steps run in a container by default.
	JobVariable = "QUORATE_CONTAINER"
	// WorkDirVariable is set for a script in a container. It holds the job's working directory, as the node names it.
	WorkDirVariable = "QUORATE_WORK_DIR"
	// WorkDirMount is where that script's container has the directory, so that srun can write its output files there.
	WorkDirMount = "/.quorate/work"
)
