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
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

func (s *command) showTres(ctx context.Context, d *draft, format string) error {
	names, err := view.SiteTres(ctx, d.cluster, d.config)
	if err != nil {
		return err
	}
	var rows [][3]string
	for _, tres := range view.NumberTres(names) {
		kind, rest, _ := strings.Cut(tres.Name, "/")
		rows = append(rows, [3]string{kind, rest, strconv.Itoa(int(tres.ID))})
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
	known, err := view.SiteTres(ctx, d.cluster, d.config)
	if err != nil {
		return nil // The change is made, and this is only advice.
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(named)), func(name string) bool { return slices.Contains(known, name) })
}
