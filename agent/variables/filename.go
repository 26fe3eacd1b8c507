package variables

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const (
	widestNumber = 10
	noIndex      = 4294967294 // what %a gives outside an array
)

// Path returns the file that a pattern names, relative to a directory. It does not clean the result, because only the
// kernel can resolve a ".." that follows a symbolic link.
func (s *Subject) Path(dir []byte, pattern string) string {
	name := s.expand(pattern)
	if !filepath.IsAbs(name) {
		name = string(dir) + "/" + name
	}
	return name
}

var filePattern = regexp.MustCompile(`%%|%[0-9]*[A-Za-z]`)

// expand fills in patterns as sbatch(1) and srun(1) describe them. A backslash anywhere turns them off.
func (s *Subject) expand(pattern string) string {
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, "")
	}
	job, step := s.Key.Job, s.Task.Layout
	return filePattern.ReplaceAllStringFunc(pattern, func(match string) string {
		width, _ := strconv.Atoi(match[1 : len(match)-1])
		padded := func(number uint64) string { return fmt.Sprintf("%0*d", min(width, widestNumber), number) }
		switch letter := match[len(match)-1]; {
		case letter == '%':
			return "%"
		case letter == 'J' && step != nil:
			return fmt.Sprintf("%s.%d", padded(job), step.GetStep())
		case letter == 'j' || letter == 'J':
			return padded(job)
		case letter == 's' && step != nil:
			return padded(uint64(step.GetStep()))
		case letter == 's':
			return "batch"
		case letter == 'A':
			return padded(cmp.Or(s.array().GetJobId(), job))
		case letter == 'a' && s.inArray():
			return padded(uint64(s.arrayIndex()))
		case letter == 'a':
			return padded(noIndex)
		case letter == 'n':
			return padded(uint64(s.Task.NodeIndex))
		case letter == 't':
			return padded(uint64(s.Task.Rank()))
		case letter == 'N':
			return s.Node
		case letter == 'u':
			return s.Launch.GetOwner().GetName()
		case letter == 'x':
			return s.spec().GetName()
		default:
			return match
		}
	})
}
