package dialect

import (
	"cmp"
	"strconv"
	"strings"
)

const (
	widestNumber = 10
	// NoIndex is the array index of a job that is not one task of an array.
	NoIndex = 4294967294
)

// Values are what the patterns in a file's name stand for.
type Values struct {
	Job        uint64
	ArrayJob   uint64 // zero outside an array
	ArrayIndex uint32 // NoIndex outside an array
	Restarts   uint32
	Step       *uint32 // nil for the script
	NodeIndex  uint32
	Rank       uint32
	// The pattern for one of these that is empty stays as it is.
	Node, User, JobName string
}

// Expand fills in a file name's patterns. A backslash anywhere turns them off.
func (v *Values) Expand(pattern string) string {
	return replacePatterns(pattern, v.of)
}

// VariesByTask reports whether a pattern names different files for different tasks or nodes.
func VariesByTask(pattern string) (varies bool) {
	replacePatterns(pattern, func(letter byte, _ int) string {
		varies = varies || letter == 't' || letter == 'n' || letter == 'N'
		return ""
	})
	return varies
}

// replacePatterns replaces each %[WIDTH]LETTER with its value, unless that is empty.
func replacePatterns(pattern string, value func(letter byte, width int) string) string {
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, "")
	}
	var name strings.Builder
	for {
		literal, spec, found := strings.Cut(pattern, "%")
		rest := strings.TrimLeft(spec, "0123456789")
		if !found || rest == "" {
			return name.String() + pattern
		}
		digits := spec[:len(spec)-len(rest)]
		width, _ := strconv.Atoi(digits) // None is zero, and too many give the largest number.
		name.WriteString(literal)
		name.WriteString(cmp.Or(value(rest[0], min(width, widestNumber)), "%"+digits+rest[:1]))
		pattern = rest[1:]
	}
}

func (v *Values) of(letter byte, width int) string {
	padded := func(number uint64) string {
		digits := strconv.FormatUint(number, 10)
		return strings.Repeat("0", max(width-len(digits), 0)) + digits
	}
	switch letter {
	case '%':
		return "%"
	case 'A':
		return padded(cmp.Or(v.ArrayJob, v.Job))
	case 'a':
		return padded(uint64(v.ArrayIndex))
	case 'b':
		return padded(uint64(v.ArrayIndex % 10))
	case 'J':
		if v.Step == nil {
			return padded(v.Job)
		}
		return padded(v.Job) + "." + strconv.FormatUint(uint64(*v.Step), 10)
	case 'j', 'S': // Slurm's %S is a second id of the job, which there is no need for where ids never wrap.
		return padded(v.Job)
	case 'N':
		return v.Node
	case 'n':
		return padded(uint64(v.NodeIndex))
	case 'r':
		return padded(uint64(v.Restarts))
	case 's':
		if v.Step == nil {
			return "batch"
		}
		return padded(uint64(*v.Step))
	case 't':
		return padded(uint64(v.Rank))
	case 'u':
		return v.User
	case 'x':
		return v.JobName
	}
	return ""
}
