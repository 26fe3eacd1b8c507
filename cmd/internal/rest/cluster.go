package rest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// ping answers without a leader too. The controller that answers has then checked the token, but cannot say whose it is.
func (c *call) ping(ctx context.Context) (*slurmjson.PingsResponse, error) {
	began := time.Now()
	status, err := c.cluster.GetStatus(ctx, new(rpc.GetStatusRequest))
	if err != nil {
		return nil, err
	}
	latency := time.Since(began)
	if status.GetLeader() != "" {
		if err := c.admit(ctx); err != nil {
			return nil, err
		}
		return slurmjson.Pings(c.envelope, status, latency), nil
	}
	c.envelope.Meta.Slurm.Cluster = status.GetCluster()
	c.warn("the controllers have no leader, so they take no other request, and %s cannot be checked", userHeader)
	return slurmjson.Pings(c.envelope, status, latency), nil
}

func (c *call) pingDB(ctx context.Context) (*slurmjson.DBPingsResponse, error) {
	pings, err := c.ping(ctx)
	if err != nil {
		return nil, err
	}
	return pings.OfDB(), nil
}

func (c *call) statistics(ctx context.Context) (*slurmjson.StatisticsResponse, error) {
	reply, err := c.cluster.GetStatistics(ctx, new(rpc.GetStatisticsRequest))
	if err != nil {
		return nil, err
	}
	return c.encoder.Statistics(reply), nil
}

// reconfigure succeeds, since what it asks for holds already: the cluster runs by the document that was last applied.
func (c *call) reconfigure(context.Context) (*slurmjson.Envelope, error) {
	if !c.caller.GetAdministrator() || c.caller.GetReadOnly() {
		return nil, rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "reconfigure takes an administrator").Err()
	}
	c.warn("no file is read again: quorate config apply changes the configuration, with immediate effect")
	return nil, nil
}

func (c *call) licenses(ctx context.Context) (*slurmjson.LicensesResponse, error) {
	reply, err := c.cluster.ListLicenses(ctx, new(rpc.ListLicensesRequest))
	if err != nil {
		return nil, err
	}
	return c.encoder.Licenses(reply.GetLicenses()), nil
}

func (c *call) shares(ctx context.Context) (*slurmjson.SharesResponse, error) {
	shares, err := view.Shares(ctx, c.encoder, "")
	if err != nil {
		return nil, err
	}
	shares = slices.DeleteFunc(shares, func(s view.Share) bool {
		return !c.picks("accounts", s.Account) || s.User != "" && !c.picks("users", s.User)
	})
	if err := view.AddBalances(ctx, c.encoder, shares); err != nil {
		return nil, err
	}
	return c.encoder.Shares(shares), nil
}

// partitions lists those that are not hidden, or the one in the path.
func (c *call) partitions(ctx context.Context) (*slurmjson.PartitionsResponse, error) {
	nodes, err := view.Nodes(ctx, c.encoder)
	if err != nil {
		return nil, err
	}
	name := c.PathValue("partition_name")
	all := slices.ContainsFunc(c.listed("flags"), func(flag string) bool { return strings.EqualFold(flag, "ALL") })
	partitions := slices.DeleteFunc(view.Partitions(c.encoder.Config, nodes), func(p view.Partition) bool {
		return name != "" && p.GetName() != name || name == "" && p.GetHidden() && !all
	})
	if name != "" && len(partitions) == 0 {
		return nil, invalidQuery.because("Unable to find partition %.80s", name)
	}
	return c.encoder.Partitions(partitions), nil
}
