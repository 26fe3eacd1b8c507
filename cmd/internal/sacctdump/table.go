package sacctdump

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// freeText has the columns whose text is a user's, and so may hold the delimiter or a line break.
var freeText = strings.Fields("jobname comment admincomment systemcomment constraints submitline workdir stdin stdout stderr wckey extra container")

// shapes has what the values of some columns look like. They tell which column a stray delimiter belongs to.
var shapes = func() map[string]*regexp.Regexp {
	shapes := map[string]*regexp.Regexp{}
	for columns, pattern := range map[string]string{
		"jobid jobidraw":            `\d\S*`,
		"submit eligible start end": `|\d{4}[-\d:.T Z+]*|(?i:unknown|none)`,
		"state":                     `[A-Za-z_]+( by \d+)?`,
		"exitcode derivedexitcode":  `|\d+:\d+`,
		"alloctres reqtres":         `|\S+=\S+`,
		"elapsed totalcpu usercpu systemcpu cputime":                          `|[-\d.]+:[\d:.]+|INVALID`,
		"uid gid elapsedraw cputimeraw alloccpus ncpus reqcpus nnodes ntasks": `|[\d.]+[KMG]?`,
	} {
		for column := range strings.FieldsSeq(columns) {
			shapes[column] = regexp.MustCompile("^(?:" + pattern + ")$")
		}
	}
	return shapes
}()

// header is the first line of a dump.
type header struct {
	names     []string       // as they are written
	columns   []string       // in lower case; with --parsable the last is empty
	places    map[string]int // by column
	delimiter string
}

var headerLine = regexp.MustCompile(`^[A-Za-z]+([^A-Za-z]+)[A-Za-z]`)

// parseHeader returns the header that a line is, or nil if it is none.
func parseHeader(line string) *header {
	match := headerLine.FindStringSubmatch(line)
	if match == nil || strings.Trim(match[1], " ") == "" {
		return nil
	}
	h := &header{delimiter: strings.Trim(match[1], " "), places: map[string]int{}}
	for i, name := range strings.Split(line, h.delimiter) {
		name = strings.TrimSpace(name)
		h.names, h.columns = append(h.names, name), append(h.columns, strings.ToLower(name))
		h.places[h.columns[i]] = i
	}
	if !h.hasAny("jobid", "jobidraw") {
		return nil
	}
	return h
}

func (h *header) hasAny(columns ...string) bool {
	return slices.ContainsFunc(columns, func(column string) bool {
		_, has := h.places[column]
		return has
	})
}

// check fails unless the header has what a job cannot do without.
func (h *header) check() error {
	var missing []string
	for _, choices := range []string{"User UID", "State", "Start", "End ElapsedRaw Elapsed", "AllocTRES AllocCPUS NCPUS"} {
		if !h.hasAny(strings.Fields(strings.ToLower(choices))...) {
			missing = append(missing, strings.Fields(choices)[0])
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("the header lacks %s; quorate import --help gives the sacct command to run", strings.Join(missing, ", "))
	}
	return nil
}

// secretDelimiter matches a delimiter that is taken to be one that no user could have guessed.
var secretDelimiter = regexp.MustCompile(`\d{8}`)

// claims reports whether a line that reads as another header is one of this header's rows, whose text only looks so. A
// secret delimiter shows that. The header may be nil.
func (h *header) claims(line string, other *header) bool {
	if h == nil || !secretDelimiter.MatchString(h.delimiter) || !strings.Contains(line, h.delimiter) {
		return false
	}
	return other.delimiter != h.delimiter || other.check() != nil
}

// checkText fails if a user's text, with line breaks in it, could pass for other rows. Nothing in a dump shows whether one does.
// Text at either end of a row needs no secret for that: it can hold a header of its own.
func (h *header) checkText() error {
	for i, column := range h.columns {
		var cause string
		switch {
		case !slices.Contains(freeText, column):
			continue
		case !secretDelimiter.MatchString(h.delimiter):
			cause = fmt.Sprintf("the delimiter %q is not a run of 8 or more random digits", h.delimiter)
		case i == 0 || i == len(h.columns)-1:
			cause = "it is the first or the last"
		default:
			continue
		}
		return fmt.Errorf("users write the column %s, and a text there could pass for another job's row, since %s; "+
			"make the dump with the command that quorate import --help gives, or add --trust-text", h.names[i], cause)
	}
	return nil
}

var errNoHeader = errors.New("this is not the header of sacct --parsable2; quorate import --help gives the sacct command to run")

// mostPieces bounds the delimiters in one row.
const mostPieces = 2000

// fields returns a row's value for each column. If it has too many delimiters, those are taken to be within free text
// such that the other values have their shapes, and within the job's name rather than elsewhere.
func (h *header) fields(row string) ([]string, error) {
	pieces := strings.Split(row, h.delimiter)
	if len(pieces) == len(h.columns) {
		return pieces, nil
	}
	if len(pieces) > len(h.columns) && len(pieces) <= mostPieces {
		f := fitter{header: h, pieces: pieces, values: make([]string, len(h.columns)), failed: map[[2]int]bool{}}
		if f.fit(0, 0) {
			return f.values, nil
		}
	}
	return nil, fmt.Errorf("the row has %d fields, and the header has %d", len(pieces), len(h.columns))
}

// lacksFields reports whether a row has fewer fields than the header.
func (h *header) lacksFields(row string) bool {
	return strings.Count(row, h.delimiter)+1 < len(h.columns)
}

// endsInFreeText reports whether a row that lacks fields breaks off in a column that may hold a line break.
func (h *header) endsInFreeText(row string) bool {
	return slices.ContainsFunc(h.columns[:strings.Count(row, h.delimiter)+1], func(column string) bool { return slices.Contains(freeText, column) })
}

// fitter divides the pieces of a row among the columns.
type fitter struct {
	*header
	pieces, values []string
	failed         map[[2]int]bool // by column and piece
}

// fit gives the pieces from one on to the columns from one on, and reports whether that can be done.
func (f *fitter) fit(column, piece int) bool {
	if column == len(f.columns) {
		return piece == len(f.pieces)
	}
	name, at := f.columns[column], [2]int{column, piece}
	if f.failed[at] {
		return false
	}
	most := 1
	if slices.Contains(freeText, name) {
		most = len(f.pieces) - piece - (len(f.columns) - column - 1)
	}
	for i := range most {
		count := 1 + i
		if name == "jobname" {
			count = most - i
		}
		shape := shapes[name]
		if (shape == nil || shape.MatchString(strings.TrimSpace(f.pieces[piece]))) && f.fit(column+1, piece+count) {
			f.values[column] = strings.Join(f.pieces[piece:piece+count], f.delimiter)
			return true
		}
	}
	f.failed[at] = true
	return false
}
