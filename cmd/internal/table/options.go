package table

import (
	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
)

// Settings are the options of every command that prints a table.
type Settings struct {
	Sort     string
	Long     bool
	NoHeader bool

	given, preset Choice // by the command line, and by the environment
}

// Options returns the rows that fill in the settings. The prefix begins the names of the command's
// variables, as SQUEUE does.
func (s *Settings) Options(c *console.Console, prefix string) getopt.Table {
	// The variables for formats count only if the command line picks no format, so they are read here and not as
	// options.
	s.preset = Choice{Letters: c.Getenv(prefix + "_FORMAT")}
	if s.preset.Letters == "" {
		s.preset.Names = c.Getenv(prefix + "_FORMAT2")
	}
	verbatim := func(value string) (string, error) { return value, nil }
	return getopt.Table{
		getopt.New("-o --format=FORMAT", getopt.Parsed(&s.given.Letters, verbatim), "text with %[.][WIDTH]LETTER in it, or %all; by default $"+prefix+"_FORMAT"),
		getopt.New("-O --Format=FIELDS", getopt.Parsed(&s.given.Names, verbatim), "a list of NAME[:[.][WIDTH][SUFFIX]]; by default $"+prefix+"_FORMAT2"),
		getopt.New("-S --sort=FIELDS $"+prefix+"_SORT", getopt.Text(&s.Sort), "sort by these fields, downwards after a -"),
		getopt.New("-l --long", getopt.Flag(&s.Long), "print more fields"),
		getopt.New("-h --noheader", getopt.Flag(&s.NoHeader), "print no header"),
		getopt.Ignore("-v --verbose", "there is nothing more to report"),
		getopt.Ignore("--federation", "there are no federations"),
		getopt.Ignore("--local", "there are no federations"),
	}
}

// Choice returns the format that the user chose. A format from the environment counts only if the command line gives
// none, and asks for none of the command's own layouts.
func (s *Settings) Choice(ownLayout bool) Choice {
	if s.given != (Choice{}) || ownLayout || s.Long {
		return s.given
	}
	return s.preset
}

// OwnJSON returns the rows of --json and --yaml for a command that has no JSON in Slurm, and so prints keys of its own.
func OwnJSON(wanted *bool) getopt.Table {
	return getopt.Table{getopt.New("--json", getopt.Flag(wanted), "print JSON"), getopt.Refuse("--yaml", "use --json")}
}
