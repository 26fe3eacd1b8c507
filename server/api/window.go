package api

import (
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/parts"
)

// messageBytes is the most that the items of one response may take. The rest of a message is for its other fields.
const messageBytes = limits.Message - 1<<20

// answerBytes returns the size beyond which an answer is cut or, for a caller who would not notice that, refused.
func (c *call) answerBytes() int {
	if c.joinsParts {
		return messageBytes
	}
	return limits.Message
}

// needsParts is the error for a caller who does not join parts.
func needsParts(what string) error {
	return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("", "%s is larger than a message of %d MiB; use a client that joins the parts of an answer, "+
		"and says so with the metadata %s: true", what, limits.Message>>20, parts.Key).Err()
}

// window picks those items of one or more lists that go into one response: from a position on, as many as fit, and
// at least one.
type window struct {
	from uint64
	most int // bytes
	// whole says that the caller takes no further window.
	whole bool

	at    uint64
	bytes int
	full  bool
}

// windowAt returns the window of a whole message that a page token stands for.
func (c *call) windowAt(token string) (*window, error) {
	from, err := pageStart(token)
	return &window{from: from, most: c.answerBytes(), whole: !c.joinsParts}, err
}

// skip passes over as many of the next items as lie before the window, and returns that number.
func (w *window) skip(items int) int {
	skipped := min(w.from-min(w.at, w.from), uint64(items))
	w.at += skipped
	return int(skipped)
}

// admit reports whether the next item fits. After one that does not, none does.
func (w *window) admit(item proto.Message) bool {
	if w.full {
		return false
	}
	size := 1 + protowire.SizeBytes(proto.Size(item))
	w.full = w.bytes > 0 && w.bytes+size > w.most
	if !w.full {
		w.at, w.bytes = w.at+1, w.bytes+size
	}
	return !w.full
}

// take returns the part of the next list that lies in a window.
func take[M proto.Message](w *window, list []M) []M {
	list = list[w.skip(len(list)):]
	for i, item := range list {
		if !w.admit(item) {
			return list[:i:i]
		}
	}
	return list
}

// nextToken returns the page token of the next window, or "" if everything has fitted.
func (w *window) nextToken() (string, error) {
	switch {
	case !w.full:
		return "", nil
	case w.whole:
		return "", needsParts("the answer")
	}
	return strconv.FormatUint(w.at, 10), nil
}
