package agent

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	widestNumber = 10
	noTask       = 4294967294 // what %a gives outside an array
)

var filePattern = regexp.MustCompile(`%%|%[0-9]*[A-Za-z]`)

// expand fills in the patterns of a file's name as sbatch(1) describes them. A backslash anywhere
// turns them all off.
func (j job) expand(pattern string) string {
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, "")
	}
	return filePattern.ReplaceAllStringFunc(pattern, func(match string) string {
		width, _ := strconv.Atoi(match[1 : len(match)-1])
		padded := func(number uint64) string { return fmt.Sprintf("%0*d", min(width, widestNumber), number) }
		switch match[len(match)-1] {
		case '%':
			return "%"
		case 'j', 'J':
			return padded(j.id.GetJobId())
		case 'A':
			return padded(cmp.Or(j.GetArray().GetJobId(), j.id.GetJobId()))
		case 'a':
			if index, inArray := j.task(); inArray {
				return padded(uint64(index))
			}
			return padded(noTask)
		case 'n', 't':
			return padded(0)
		case 's':
			return "batch"
		case 'N':
			return j.node
		case 'u':
			return j.GetOwner().GetName()
		case 'x':
			return j.GetSpec().GetName()
		default:
			return match
		}
	})
}
