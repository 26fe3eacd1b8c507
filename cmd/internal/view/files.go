package view

import (
	"strings"

	"github.com/quorate/quorate/rpc/dialect"
)

// Stdin returns the path of the file that the script reads.
func (j Job) Stdin() string { return j.path(j.files().Stdin) }

// Stdout returns the path of the file that the script writes.
func (j Job) Stdout() string { return j.path(j.files().Stdout) }

// Stderr returns the path of the file that takes the script's standard error.
func (j Job) Stderr() string { return j.path(j.files().Stderr) }

func (j Job) files() dialect.Files { return dialect.FilesOf(j.GetSpec(), j.GetArray() != nil) }

func (j Job) path(pattern string) string {
	name := j.expand(pattern)
	if strings.HasPrefix(name, "/") {
		return name
	}
	return strings.TrimSuffix(string(j.GetSpec().GetWorkDir()), "/") + "/" + name
}

// expand fills in a file name's patterns, except for those whose values are unknown until the job starts.
func (j Job) expand(pattern string) string {
	values := dialect.Values{
		Job: j.GetId(), ArrayJob: j.ArrayID(), ArrayIndex: dialect.NoIndex, Restarts: j.Restarts(),
		Node: j.BatchHost(), User: j.GetOwner().GetName(), JobName: j.GetSpec().GetName(),
	}
	if j.task >= 0 {
		values.ArrayIndex = uint32(j.task)
	}
	return values.Expand(pattern)
}
