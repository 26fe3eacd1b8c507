package sbatch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

type script struct {
	source  string // for messages
	jobName string // unless the job is given another
	text    []byte
}

// load returns the script that --wrap makes, or that the first operand or standard input holds.
func (s *command) load(operands []string) (*script, error) {
	if s.wrap != nil {
		if len(operands) > 0 {
			return nil, s.Fail(1, "Script arguments not permitted with --wrap option")
		}
		text := "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n" + *s.wrap + "\n"
		return &script{jobName: "wrap", text: []byte(text)}, nil
	}
	loaded, input := &script{source: "standard input", jobName: "sbatch"}, s.In
	if len(operands) > 0 {
		file, err := s.Files.Open(operands[0])
		if err != nil {
			return nil, s.Fail(1, "Unable to open file "+operands[0], errors.Unwrap(err).Error())
		}
		defer file.Close()
		loaded, input = &script{source: operands[0], jobName: filepath.Base(operands[0])}, file
	}
	var err error
	loaded.text, err = io.ReadAll(io.LimitReader(input, limits.Script+1))
	if err != nil {
		return nil, err
	}
	return loaded, s.check(loaded)
}

// check converts a script, and refuses one that cannot run.
func (s *command) check(loaded *script) error {
	if len(loaded.text) > limits.Script {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("script", "%s is larger than %d MiB", loaded.source, limits.Script>>20).Err()
	}
	for _, note := range loaded.convert() {
		s.Notef("%s: %s", loaded.source, note)
	}
	if lines := loaded.fault(); lines != nil {
		return s.Fail(1, lines...)
	}
	return nil
}

// convert undoes what editors on Windows do to a script, and says what it did. A script whose first
// line ends in a bare LF may hold CRLF on purpose, as in a here-document.
func (s *script) convert() (notes []string) {
	var marked bool
	s.text, marked = bytes.CutPrefix(s.text, []byte("\uFEFF"))
	if marked {
		notes = append(notes, "removed the byte order mark")
	}
	if first, _, found := bytes.Cut(s.text, []byte("\n")); found && bytes.HasSuffix(first, []byte("\r")) {
		s.text = bytes.ReplaceAll(s.text, []byte("\r\n"), []byte("\n"))
		notes = append(notes, "converted DOS line breaks (CRLF) to UNIX line breaks")
	}
	return notes
}

// fault returns the lines that say why the script cannot run, if it cannot.
func (s *script) fault() []string {
	first, _, _ := bytes.Cut(s.text, []byte("\n"))
	switch {
	case len(s.text) == 0:
		return []string{"Batch script is empty!"}
	case len(bytes.TrimSpace(s.text)) == 0:
		return []string{"Batch script contains only whitespace!"}
	case bytes.HasPrefix(s.text, []byte("\xff\xfe")), bytes.HasPrefix(s.text, []byte("\xfe\xff")):
		return []string{s.source + " is in UTF-16 or UTF-32: save it as UTF-8"}
	case !bytes.HasPrefix(s.text, []byte("#!")):
		return []string{
			"This does not look like a batch script.  The first",
			"line must start with #! followed by the path to an interpreter.",
			"For instance: #!/bin/sh",
		}
	case bytes.ContainsRune(first, '\r'):
		return []string{s.source + " has a carriage return in its first line: save it with UNIX line breaks"}
	}
	if before, _, found := bytes.Cut(s.text, []byte{0}); found {
		return []string{
			"The Slurm controller does not allow scripts that",
			`contain a NULL character '\0'.`,
			fmt.Sprintf("in %s, line %d", s.source, bytes.Count(before, []byte("\n"))+1),
		}
	}
	return nil
}
