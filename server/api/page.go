package api

import (
	"cmp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
)

// A page ends at this many items, or once it is this large.
const pageItems, pageBytes = 5000, 2 << 20

// pageSharedBytes is the size of a page's shared specifications at which it ends.
const pageSharedBytes = 8 << 20

// pageStart reads a page token, which is the id or position that the page starts at.
func pageStart(token string) (uint64, error) {
	if token == "" {
		return 0, nil
	}
	start, err := strconv.ParseUint(token, 10, 63)
	if err != nil {
		return 0, invalid.Refuse("page_token", "this is not a page token").Err()
	}
	return start, nil
}

// pageSize reads a request's page_size.
func pageSize(asked uint32) int {
	return int(min(cmp.Or(asked, pageItems), pageItems))
}

// encodedPage encodes each job of a listing as soon as it is described, which leaves the collector a fraction of the
// garbage. Encoded responses of one item each add up to one of them all, and unknown fields are sent as they are.
//
// It has at most twice pageBytes, unless it has only one job, or the caller shares specifications.
type encodedPage struct {
	specWriter
	most, count int
	encoded     []byte
	err         error
}

// add takes a response that holds one job and nothing else, or reports false and leaves it for the next page. It calls
// cut if the job fits in no page, or fails the page if the caller does not join parts.
func (p *encodedPage) add(single proto.Message, id uint64, cut func()) bool {
	size := proto.Size(single)
	if size > pageBytes && p.count > 0 {
		return false
	}
	if size+p.sharedBytes > p.call.answerBytes() {
		if !p.call.joinsParts {
			p.err = jobNeedsParts(id)
			return true
		}
		cut()
		proto.Size(single) // for UseCachedSize
	}
	if len(p.encoded) > cap(p.encoded)/8*7 {
		p.encoded = slices.Grow(p.encoded, len(p.encoded)) // append would grow it by only a quarter
	}
	p.count++
	p.encoded, p.err = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(p.encoded, single)
	return true
}

// full reports whether no more items may be added.
func (p *encodedPage) full() bool {
	return p.err != nil || p.count >= p.most || len(p.encoded) >= pageBytes || p.sharedBytes >= pageSharedBytes
}

// putInto gives a response the items. It is then only for sending.
func (p *encodedPage) putInto(response proto.Message) error {
	response.ProtoReflect().SetUnknown(p.encoded)
	return p.err
}
