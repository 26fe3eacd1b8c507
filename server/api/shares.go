package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/fairshare"
)

// ListShares implements rpc.AccountingServiceServer.
func (s *Server) ListShares(ctx context.Context, request *rpc.ListSharesRequest) (*rpc.ListSharesResponse, error) {
	start, err := pageStart(request.PageToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	tree := cmp.Or(request.Tree, "default")
	var names []string
	for _, configured := range view.Config().Fairshare {
		names = append(names, configured.Name)
	}
	if !slices.Contains(names, tree) {
		return nil, invalid.Refuse("tree", "there is no fairshare tree %.64s; the trees are %s", tree, strings.Join(names, ", ")).Err()
	}
	shares := callOf(ctx).rights.VisibleShares(fairshare.Shares(view.UsageAt(time.Now().UnixNano()), tree))
	response := &rpc.ListSharesResponse{Shares: shares[min(start, uint64(len(shares))):]}
	if most := pageSize(request.PageSize); len(response.Shares) > most {
		response.Shares, response.NextPageToken = response.Shares[:most], strconv.FormatUint(start+uint64(most), 10)
	}
	return response, nil
}
