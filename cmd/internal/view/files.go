package view

import (
	"cmp"
	"strconv"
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
	const widest = 10
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, "")
	}
	var name strings.Builder
	for {
		literal, spec, found := strings.Cut(pattern, "%")
		name.WriteString(literal)
		if !found {
			return name.String()
		}
		rest := strings.TrimLeft(spec, "0123456789")
		if rest == "" {
			return name.String() + "%" + spec
		}
		value, numeric := j.patternValue(rest[0])
		if numeric {
			width, _ := strconv.Atoi(spec[:len(spec)-len(rest)])
			value = strings.Repeat("0", max(min(width, widest)-len(value), 0)) + value
		}
		name.WriteString(cmp.Or(value, "%"+spec[:len(spec)-len(rest)+1]))
		pattern = rest[1:]
	}
}

func (j Job) patternValue(letter byte) (value string, numeric bool) {
	const noTask = "4294967294" // Slurm's %a where there is no one index
	switch letter {
	case 'j', 'J':
		return strconv.FormatUint(j.GetId(), 10), true
	case 'A':
		return strconv.FormatUint(j.ArrayID(), 10), true
	case 'a':
		if j.task < 0 {
			return noTask, true
		}
		return j.Tasks(), true
	case 'n', 't':
		return "0", true
	case 's':
		return "batch", false
	case 'x':
		return j.GetSpec().GetName(), false
	case 'u':
		return j.GetOwner().GetName(), false
	case 'N':
		return j.BatchHost(), false
	case '%':
		return "%", false
	}
	return "", false
}
