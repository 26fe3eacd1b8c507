package variables

import (
	"path/filepath"

	names "github.com/quorate/quorate/rpc/dialect"
)

// Path returns the file that a pattern names, relative to a directory. It does not clean the result, because only the
// kernel can resolve a ".." that follows a symbolic link.
func (s *Subject) Path(dir []byte, pattern string) string {
	values := names.Values{
		Job: s.Key.Job, ArrayJob: s.array().GetJobId(), ArrayIndex: names.NoIndex, Restarts: s.restarts(),
		NodeIndex: uint32(s.Task.NodeIndex), Rank: s.Task.Rank(),
		Node: s.Node, User: s.Launch.GetOwner().GetName(), JobName: s.spec().GetName(),
	}
	if s.inArray() {
		values.ArrayIndex = s.arrayIndex()
	}
	if step := s.Task.Layout; step != nil {
		values.Step = new(step.GetStep())
	}
	name := values.Expand(pattern)
	if !filepath.IsAbs(name) {
		name = string(dir) + "/" + name
	}
	return name
}
