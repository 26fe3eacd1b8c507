package scontrol

import (
	"context"
	"fmt"
	"strings"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

func (s *command) showLicenses(ctx context.Context, name string) error {
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	reply, err := cluster.ListLicenses(ctx, new(rpc.ListLicensesRequest))
	if err != nil {
		return err
	}
	licenses, err := pick(s, "License", reply.GetLicenses(), name)
	switch {
	case err != nil:
		return err
	case s.json.Wanted():
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Licenses(licenses), nil })
	case len(licenses) == 0 && !s.quiet:
		fmt.Fprintln(s.Out, "No licenses configured in Slurm.")
	}
	for _, license := range licenses {
		var r record
		r.addf("LicenseName=%s", license.GetName())
		r.addf("Total=%d Used=%d Free=%d Reserved=%d Remote=no", license.GetTotal(), license.GetUsed(), license.GetFree(), license.GetReserved())
		s.printIndented(r)
	}
	return nil
}

// printIndented prints a record of licences or limits. Slurm indents those further than others, and leaves no line between them.
func (s *command) printIndented(r record) {
	if s.oneLine {
		fmt.Fprintln(s.Out, strings.Join(view.Each(r, strings.TrimSpace), " "))
		return
	}
	fmt.Fprintln(s.Out, strings.Join(r, "\n    "))
}
