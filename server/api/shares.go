package api

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/fairshare"
)

// ListShares implements rpc.AccountingServiceServer.
func (s *Server) ListShares(ctx context.Context, request *rpc.ListSharesRequest) (*rpc.ListSharesResponse, error) {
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
	return &rpc.ListSharesResponse{Shares: fairshare.Shares(view.StandingsAt(time.Now().UnixNano()), tree)}, nil
}
