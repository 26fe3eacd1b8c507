package view

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
)

// Periods calls visit for each period that the request picks, and sets the style's clock to the leader's. It returns when the
// first period of any node began, or nil.
func Periods(ctx context.Context, c *console.Console, style *Style, request *rpc.ListPeriodsRequest, visit func(*rpc.Period)) (*timestamppb.Timestamp, error) {
	cluster, err := c.Client(ctx)
	if err != nil {
		return nil, err
	}
	for request.PageToken = ""; ; {
		page, err := cluster.ListPeriods(ctx, request)
		if err != nil {
			return nil, err
		}
		style.Now = page.GetNow().AsTime().Local()
		for _, period := range page.GetPeriods() {
			visit(period)
		}
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			return page.GetFirstTime(), nil
		}
	}
}
