package rest

import (
	"context"
	"net/http"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
)

// pages is a list of the cluster that has no bound, such as its history. A request holds only one page of it at a time.
type pages[Item, Encoded any] struct {
	// next returns a page, which may be empty, and whether another follows.
	next   func(context.Context) (items []Item, more bool, err error)
	encode func(context.Context, []Item) (slurmjson.List[Encoded], error)
}

// list returns nil if there are no items. It fetches only the first of them, and the others while the answer is written. By then
// the status has been sent, so a failure breaks off the answer: no client then takes a part of the list for the whole.
func (p pages[Item, Encoded]) list(ctx context.Context, c *call) (slurmjson.List[Encoded], error) {
	page, more, err := p.nextFilled(ctx)
	if err != nil || page == nil {
		return nil, err
	}
	return func(yield func(Encoded) bool) {
		for page != nil {
			for item := range page {
				if !yield(item) {
					return
				}
			}
			if !more {
				return
			}
			// A long answer may take its reader more than callTime, so each page has that anew.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTime)
			page, more, err = p.nextFilled(ctx)
			cancel()
			if err != nil {
				c.server.log.Warn("an answer is broken off", "operation", c.source(), "client", c.RemoteAddr, "error", err)
				panic(http.ErrAbortHandler)
			}
		}
	}, nil
}

// nextFilled returns the next page that has items, or nil.
func (p pages[Item, Encoded]) nextFilled(ctx context.Context) (page slurmjson.List[Encoded], more bool, err error) {
	var items []Item
	for more = true; more && len(items) == 0; {
		items, more, err = p.next(ctx)
		if err != nil {
			return nil, false, err
		}
	}
	if len(items) == 0 {
		return nil, false, nil
	}
	page, err = p.encode(ctx, items)
	return page, more, err
}
