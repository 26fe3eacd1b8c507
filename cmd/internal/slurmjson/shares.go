package slurmjson

import (
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// parentShares is the number of shares by which Slurm means those of the parent.
const parentShares = 1<<31 - 1

// SharesResponse is the answer of sshare.
type SharesResponse struct {
	Shares struct {
		Shares      []Share `json:"shares"`
		TotalShares int64   `json:"total_shares"`
	} `json:"shares"`
	Envelope
}

// Share is one node of a fairshare tree.
type Share struct {
	ID               int32  `json:"id"`
	Cluster          string `json:"cluster"`
	Name             string `json:"name"`
	Parent           string `json:"parent"`
	Partition        string `json:"partition"`
	SharesNormalized Float  `json:"shares_normalized"`
	Shares           Number `json:"shares"`
	Tres             struct {
		RunSeconds   []TresLimit `json:"run_seconds"`
		GroupMinutes []TresLimit `json:"group_minutes"`
		Usage        []TresSpent `json:"usage"`
	} `json:"tres"`
	EffectiveUsage  Float `json:"effective_usage"`
	UsageNormalized Float `json:"usage_normalized"`
	Usage           int64 `json:"usage"`
	Fairshare       struct {
		Factor Float `json:"factor"`
		Level  Float `json:"level"`
	} `json:"fairshare"`
	Type    []string `json:"type"`
	Quorate struct {
		Path []string `json:"path"`
		Kind string   `json:"kind"`
		Rank uint32   `json:"rank"`
	} `json:"quorate"`
}

// TresLimit is a whole amount of a trackable resource, by name.
type TresLimit struct {
	Name  string `json:"name"`
	Value Number `json:"value"`
}

// TresSpent is what has been used of a trackable resource, in its unit times seconds.
type TresSpent struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
}

func setFloat(f float64) Float { return Float{Set: true, Number: f} }

// Shares returns nodes of a fairshare tree. Their figures of trackable resources come from view.AddBalances.
func (e *Encoder) Shares(shares []view.Share) *SharesResponse {
	response := &SharesResponse{Envelope: e.Envelope}
	response.Shares.Shares = view.Each(shares, e.share)
	for _, share := range shares {
		response.Shares.TotalShares += int64(share.GetShares())
	}
	return response
}

func (e *Encoder) share(from view.Share) Share {
	s := Share{
		ID: associationID(from.Account, from.User, ""), Cluster: e.Config.GetName(), Name: from.Account, Parent: from.Parent, Type: []string{"ASSOCIATION"},
		Shares: Set(from.GetShares()), SharesNormalized: setFloat(from.GetShareFraction()),
		Usage: int64(from.GetUsage()), EffectiveUsage: setFloat(from.GetUsageFraction()), UsageNormalized: setFloat(from.NormalizedUsage()),
	}
	if from.GetKind() == "user" {
		s.Name, s.Type = from.User, []string{"USER"}
	}
	if from.GetSharesOfParent() {
		s.Shares = Set(parentShares)
	}
	s.Fairshare.Factor = setFloat(from.GetFactor())
	s.Fairshare.Level = Float{Infinite: true}
	if level, finite := from.Level(); finite {
		s.Fairshare.Level = setFloat(level)
	}
	s.Tres.RunSeconds = view.Each(from.Balance.GetRunningSeconds(), func(t *rpc.Tres) TresLimit { return TresLimit{t.Name, Set(t.Count)} })
	s.Tres.Usage = view.Each(from.Balance.GetSpentSeconds(), func(t *rpc.Tres) TresSpent { return TresSpent{t.Name, float64(t.Count)} })
	for _, allowance := range from.Balance.GetAllowances() {
		if allowance.Grant == nil {
			s.Tres.GroupMinutes = append(s.Tres.GroupMinutes, TresLimit{allowance.Tres, Set(allowance.LimitSeconds / 60)})
		}
	}
	s.Quorate.Path, s.Quorate.Kind, s.Quorate.Rank = from.GetPath(), from.GetKind(), from.GetRank()
	return s
}
