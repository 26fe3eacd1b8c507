package scontrol

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// listedJobs is how many of the jobs that a deletion strands are named.
const listedJobs = 20

// deleteAndReport deletes nodes, and says what else that has changed.
func (s *command) deleteAndReport(ctx context.Context, nodes string) error {
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	before, err := view.Reservations(ctx, s.Console)
	if err != nil {
		return err
	}
	response, err := cluster.DeleteNodes(ctx, &rpc.DeleteNodesRequest{Nodes: nodes})
	if err != nil || s.quiet {
		return err
	}
	if revision := response.GetRevision(); revision != 0 {
		fmt.Fprintf(s.Out, "The cluster document is now revision %d. Change your own copy too, or the next quorate config apply declares the nodes again.\n", revision)
	}
	if err := s.reportDeletion(ctx, cluster, nodes, before); err != nil {
		fmt.Fprintf(s.Out, "The nodes are deleted, but what that did to reservations and jobs could not be read: %s\n", console.Printable(err.Error()))
	}
	return nil
}

// reportDeletion names the reservations that had some deleted nodes, and the waiting jobs that ask for what is gone.
func (s *command) reportDeletion(ctx context.Context, cluster *client.Client, nodes string, before []view.Reservation) error {
	names, err := hostlist.Expand(nodes)
	if err != nil {
		return err
	}
	deleted := map[string]bool{}
	for _, name := range names {
		deleted[name] = true
	}
	hasDeleted := func(list string) bool {
		listed, _ := hostlist.Expand(list) // The cluster has checked it.
		return slices.ContainsFunc(listed, func(name string) bool { return deleted[name] })
	}
	after, err := view.Reservations(ctx, s.Console)
	if err != nil {
		return err
	}
	gone := map[string]bool{}
	for _, old := range before {
		switch i := slices.IndexFunc(after, func(r view.Reservation) bool { return r.GetName() == old.GetName() }); {
		case !hasDeleted(old.GetNodes()):
		case i < 0:
			gone[old.GetName()] = true
			fmt.Fprintf(s.Out, "Reservation %s had nothing left, and is deleted.\n", console.Printable(old.GetName()))
		default:
			fmt.Fprintf(s.Out, "Reservation %s now has Nodes=%s.\n", console.Printable(old.GetName()), view.OrNull(after[i].GetNodes()))
		}
	}
	var ids []string
	filter := &rpc.JobFilter{States: []rpc.JobState{rpc.JobState_JOB_STATE_PENDING}}
	for job, err := range cluster.Jobs(ctx, &rpc.ListJobsRequest{Filter: filter}) {
		if err != nil {
			return err
		}
		if hasDeleted(job.GetSpec().GetResources().GetRequiredNodes()) || gone[job.GetSpec().GetResources().GetReservation()] {
			ids = append(ids, fmt.Sprint(job.GetId()))
		}
	}
	if len(ids) > 0 {
		list := strings.Join(ids[:min(len(ids), listedJobs)], ",")
		if len(ids) > listedJobs {
			list += fmt.Sprintf(" and %d more", len(ids)-listedJobs)
		}
		fmt.Fprintln(s.Out, "Waiting jobs that ask for a deleted node or reservation:", list)
	}
	return nil
}
