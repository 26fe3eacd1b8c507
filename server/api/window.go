package api

import (
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc/limits"
)

// messageBytes is the most that the items of one response may take. The rest of a message is for its other fields.
const messageBytes = limits.Message - 1<<20

// window picks those items of one or more lists that go into one response: from a position on, as many as fit, and
// at least one.
type window struct {
	from uint64
	most int // bytes

	at    uint64
	bytes int
	full  bool
}

// windowAt returns the window of a whole message that a page token stands for.
func windowAt(token string) (*window, error) {
	from, err := pageStart(token)
	return &window{from: from, most: messageBytes}, err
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
func (w *window) nextToken() string {
	if !w.full {
		return ""
	}
	return strconv.FormatUint(w.at, 10)
}
