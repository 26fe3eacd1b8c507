package sim

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc/limits"
)

// A trace holds only jobs that its machine can run, in order, and reads the same gzipped.
func FuzzRead(f *testing.F) {
	f.Add(smallTrace)
	f.Add("\ufeff; Site: Umeå\r\n; MaxNodes: 3\r; MaxProcs: 12\n" + row(9, 5, 2, 4) + row(-1, 1, 1, 1) + row(3, 4294967295, 12, 4294967295))
	f.Add("; MaxNodes: 1\n; MaxProcs: 4294967295\n" + row(0, 1, 1, 1))
	zipper := gzip.NewWriter(nil)
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := Read(strings.NewReader(text), Machine{})
		if err != nil {
			return
		}
		nodes, cpus := trace.Size()
		if nodes == 0 || nodes > limits.Hosts || trace.jobs[0].submit != 0 {
			t.Fatalf("there are %d nodes, and the first job is %+v", nodes, trace.jobs[0])
		}
		for i, j := range trace.jobs {
			if j.cpus == 0 || int64(j.cpus) > cpus || j.run <= 0 || j.run > j.limit || j.submit+j.limit < 0 || j.submit < trace.jobs[max(i-1, 0)].submit {
				t.Fatalf("on %d CPUs, job %d is %+v", cpus, i, j)
			}
		}
		if strings.HasPrefix(text, "\x1f\x8b") {
			return
		}
		var zipped bytes.Buffer
		zipper.Reset(&zipped)
		if _, err := io.WriteString(zipper, text); errors.Join(err, zipper.Close()) != nil {
			t.Fatal("cannot compress")
		}
		if again, err := Read(&zipped, Machine{}); err != nil || !slices.Equal(again.jobs, trace.jobs) || again.Dropped != trace.Dropped {
			t.Fatalf("gzipped, it gives %+v, %v", again, err)
		}
	})
}
