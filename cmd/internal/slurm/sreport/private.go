package sreport

import (
	"context"
	"errors"
	"slices"

	"github.com/quorate/quorate/rpc"
)

// needAllJobs fails if the cluster hides other users' jobs or usage from the caller. Their time would count as idle.
func (s *command) needAllJobs(ctx context.Context) error {
	private := s.site.config.GetPrivateData()
	if !slices.Contains(private, rpc.PrivateData_PRIVATE_DATA_JOBS) && !slices.Contains(private, rpc.PrivateData_PRIVATE_DATA_USAGE) {
		return nil
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	caller, err := cluster.GetCaller(ctx, new(rpc.GetCallerRequest))
	if err == nil && !caller.GetOperator() && !caller.GetAdministrator() {
		return errors.New("this report takes an operator, since private_data hides other users' usage")
	}
	return err
}
