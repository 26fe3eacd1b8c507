package slurmjson

import (
	"context"
	"strings"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// Tres is an amount of a trackable resource.
type Tres struct {
	Type  string `json:"type"`
	Name  string `json:"name"`
	ID    int32  `json:"id"`
	Count int64  `json:"count"`
}

// TresIDs has the id of each trackable resource, by a name such as cpu or gres/gpu:a100.
type TresIDs map[string]int32

// TresIDs returns the ids that sacctmgr show tres lists, and those that Slurm has for what steps use.
func (e *Encoder) TresIDs(ctx context.Context) (TresIDs, error) {
	if e.tresIDs != nil {
		return e.tresIDs, nil
	}
	site, err := view.SiteTres(ctx, e.cluster, e.Config)
	if err != nil {
		return nil, err
	}
	e.tresIDs = numberTres(site)
	return e.tresIDs, nil
}

func numberTres(site []string) TresIDs {
	ids := TresIDs{"fs/disk": 6, "vmem": 7, "pages": 8}
	for _, tres := range view.NumberTres(site) {
		ids[tres.Name] = tres.ID
	}
	return ids
}

// Of returns an amount of the named resource. Its id is zero if the cluster no longer has that resource.
func (ids TresIDs) Of(name string, count uint64) Tres {
	kind, rest, _ := strings.Cut(name, "/")
	return Tres{Type: kind, Name: rest, ID: ids[name], Count: int64(count)}
}

// ofTotals lists the resources of a job or a step. It lists none if there are no nodes.
func (ids TresIDs) ofTotals(t *rpc.Totals) []Tres {
	if t.GetNodes() == 0 {
		return nil
	}
	list := []Tres{ids.Of("cpu", uint64(t.GetCpus())), ids.Of("mem", t.GetMemoryMb()), ids.Of("node", uint64(t.GetNodes()))}
	if t.GetGpus() > 0 {
		list = append(list, ids.Of(rpc.TresGPU, uint64(t.GetGpus())))
	}
	return list
}
