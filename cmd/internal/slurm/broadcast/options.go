package broadcast

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/getopt"
)

const (
	defaultTimeout = time.Minute
	// defaultExcluded are the directories whose libraries every node is taken to have.
	defaultExcluded = "/lib,/usr/lib,/lib64,/usr/lib64"
)

// Options say how a file is sent.
type Options struct {
	// Force replaces a file of the same name, and Preserve keeps the file's times.
	Force, Preserve         bool
	Compress, SendLibraries bool
	// Timeout is how long a node may take nothing. Zero means a minute.
	Timeout time.Duration

	excluded string // a list of directories, or NONE
}

// Table returns the options that sbcast and srun have in common, given how each spells them.
func (o *Options) Table(compress, sendLibraries, exclude string) getopt.Table {
	return getopt.Table{
		getopt.New(compress, getopt.Parsed(&o.Compress, parseCompression), "compress the file on its way"),
		getopt.New(sendLibraries, getopt.Parsed(&o.SendLibraries, parseYesNo), "also send the libraries that ldd lists, into the directory DEST"+LibrarySuffix),
		getopt.New(exclude, getopt.Parsed(&o.excluded, parseExcluded), "send no library from below these; by default "+defaultExcluded),
	}
}

func (o Options) timeout() time.Duration { return cmp.Or(o.Timeout, defaultTimeout) }

func parseCompression(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "", "lz4":
		return true, nil
	case "none":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is not lz4 or none", value)
}

func parseYesNo(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "", "y", "yes":
		return true, nil
	case "n", "no":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is not yes or no", value)
}

func parseExcluded(list string) (string, error) {
	if strings.EqualFold(list, "none") {
		return "NONE", nil
	}
	for dir := range strings.SplitSeq(list, ",") {
		if !path.IsAbs(dir) {
			return "", fmt.Errorf("%.40q is not an absolute path, or NONE by itself", dir)
		}
	}
	return list, nil
}

// excludes reports whether a library is left to the nodes to have.
func (o Options) excludes(library string) bool {
	if o.excluded == "NONE" {
		return false
	}
	for dir := range strings.SplitSeq(cmp.Or(o.excluded, defaultExcluded), ",") {
		if strings.HasPrefix(path.Clean(library), strings.TrimSuffix(path.Clean(dir), "/")+"/") {
			return true
		}
	}
	return false
}
