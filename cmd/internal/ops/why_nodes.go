package ops

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// nodeReport is what why prints of a node. Its text is safe for a terminal.
type nodeReport struct {
	Node         string          `json:"node"`
	Sentences    []string        `json:"sentences"`
	ReservedFor  uint64          `json:"reserved_for,omitzero"`
	ReservedTime time.Time       `json:"reserved_time,omitzero"`
	Openings     []openingReport `json:"openings"`
}

type openingReport struct {
	Partition        string `json:"partition"`
	CPUs             uint32 `json:"cpus"`
	MemoryMB         uint64 `json:"memory_mb"`
	GPUs             uint32 `json:"gpus"`
	TimeLimitSeconds int64  `json:"time_limit_seconds,omitzero"`
	NeedsTimeLimit   bool   `json:"needs_time_limit"`
}

func whyNodes(ctx context.Context, cluster *client.Client, nodes string, asJSON bool, out io.Writer) error {
	response, err := cluster.ExplainNodes(ctx, &rpc.ExplainNodesRequest{Nodes: nodes})
	if err != nil {
		return err
	}
	reports := make([]nodeReport, len(response.Explanations))
	for i, e := range response.Explanations {
		reports[i] = nodeReport{e.Node, printable(e.Sentences), e.ReservedFor, localTime(e.ReservedTime), []openingReport{}}
		for _, o := range e.Openings {
			opening := openingReport{o.Partition, o.Cpus, o.MemoryMb, o.Gpus, o.TimeLimit.GetSeconds(), o.NeedsTimeLimit}
			reports[i].Openings = append(reports[i].Openings, opening)
		}
	}
	if asJSON {
		return printJSON(out, reports)
	}
	if len(reports) == 0 {
		fmt.Fprintln(out, "No node is idle.")
	}

	// Nodes with the same explanation are printed together.
	var stories []string
	names := map[string][]string{}
	for _, report := range reports {
		story := strings.Join(report.Sentences, "\n  ")
		if names[story] == nil {
			stories = append(stories, story)
		}
		names[story] = append(names[story], report.Node)
	}
	for i, story := range stories {
		heading := "Node"
		if len(names[story]) > 1 {
			heading = "Each of"
		}
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintf(out, "%s %s:\n  %s\n", heading, hostlist.Compress(names[story]), story)
	}
	return nil
}
