package sacctmgr

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/rpc"
)

// siteTres returns the names of the generic resources, the types of GPU and the licences that the cluster has, in order.
func (d *draft) siteTres(ctx context.Context) ([]string, error) {
	names := map[string]bool{rpc.TresGPU: true}
	for _, license := range d.config.GetLicenses() {
		names["license/"+strings.ToLower(license.Name)] = true
	}
	for node, err := range d.cluster.Nodes(ctx, new(rpc.ListNodesRequest)) {
		if err != nil {
			return nil, err
		}
		for _, kind := range node.Hardware.GetGpuTypes() {
			names[rpc.GresTres(rpc.GPU, kind)] = true
		}
		for _, gres := range node.Hardware.GetGres() {
			names[rpc.GresTres(gres.Name, "")], names[rpc.GresTres(gres.Name, gres.Type)] = true, true
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

func (s *command) showTres(ctx context.Context, d *draft, format string) error {
	names, err := d.siteTres(ctx)
	if err != nil {
		return err
	}
	rows := [][3]string{{"cpu", "", "1"}, {"mem", "", "2"}, {"node", "", "4"}, {"billing", "", "5"}}
	for i, name := range names {
		kind, rest, _ := strings.Cut(name, "/")
		rows = append(rows, [3]string{kind, rest, strconv.Itoa(1001 + i)})
	}
	column := func(spec string, width, i int) table.Field[[3]string] {
		return table.Column(spec, width, func(row [3]string) string { return row[i] })
	}
	fields := table.Set[[3]string]{Fields: []table.Field[[3]string]{column("Type", 8, 0), column("Name", 15, 1), column("ID", 6, 2)}}
	return printRows(s, tresEntity, fields, format, rows)
}

// unknownTres returns the resources that a change puts limits on and that the cluster does not have. Such a limit holds no
// job back, but it is not refused, since the nodes may be yet to come.
func (d *draft) unknownTres(ctx context.Context, put *rpc.Accounts) []string {
	named := map[string]bool{}
	_ = protorange.Range(put.ProtoReflect(), func(path protopath.Values) error { // It fails only if this function does.
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if tres, ok := message.Interface().(*rpc.Tres); ok && strings.Contains(tres.Name, "/") && tres.Name != rpc.TresGPU {
				named[tres.Name] = true
			}
		}
		return nil
	})
	if len(named) == 0 || d.partial {
		return nil
	}
	known, err := d.siteTres(ctx)
	if err != nil {
		return nil // The change is made, and this is only advice.
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(named)), func(name string) bool { return slices.Contains(known, name) })
}
