package ui

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/quorate/quorate/rpc"
)

const sharesPerPage = 200

type fairshare struct {
	Trees []*rpc.FairshareConfig
	Tree  *rpc.FairshareConfig
	Rows  []shareRow
	Pager pager
}

type shareRow struct {
	*rpc.Share
	Name  string
	Depth int
	Mine  bool
}

// Hours returns the usage in hours times billing.
func (r shareRow) Hours() uint64 { return uint64(math.Round(r.Usage / time.Hour.Seconds())) }

// Over reports whether it has used visibly more than its share.
func (r shareRow) Over() bool { return !r.SharesOfParent && r.UsageFraction > r.ShareFraction+0.005 }

func (d *Dashboard) fairshare(ctx context.Context, v *pageRequest) (*fairshare, error) {
	name := cmp.Or(v.Query.Get("tree"), "default")
	list, err := d.cluster.ListShares(ctx, &rpc.ListSharesRequest{Tree: name, PageSize: sharesPerPage, PageToken: v.Query.pageToken()})
	if err != nil {
		return nil, err
	}
	config, err := d.cluster.GetConfig(ctx, new(rpc.GetConfigRequest))
	if err != nil {
		return nil, err
	}
	f := &fairshare{Trees: config.Config.Fairshare, Tree: &rpc.FairshareConfig{Name: name}, Pager: v.Query.pager(list.NextPageToken)}
	for _, tree := range f.Trees {
		if tree.Name == name {
			f.Tree = tree
		}
	}
	for _, share := range list.Shares {
		if depth := len(share.Path) - 1; depth >= 0 {
			last := share.Path[depth]
			f.Rows = append(f.Rows, shareRow{share, last, depth, share.Kind == "user" && last == v.Caller.User.Name})
		}
	}
	return f, nil
}
