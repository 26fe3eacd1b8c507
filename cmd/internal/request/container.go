package request

import (
	"path"
	"strings"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/containerspec"
)

// resolveContainer resolves the image and the mounts against the job's working directory, and checks the container's options.
func resolveContainer(spec *rpc.JobSpec) error {
	c := spec.Container
	if c == nil {
		return nil
	}
	resolve := func(name []byte) []byte {
		return []byte(absolute(strings.TrimPrefix(string(name), "./"), string(spec.WorkDir)))
	}
	if containerspec.IsPath(string(c.Image)) {
		c.Image = resolve(c.Image)
	}
	for _, mount := range c.Mounts {
		mount.Source = resolve(mount.Source)
		if len(mount.Target) == 0 {
			mount.Target = []byte(path.Clean(string(mount.Source)))
		}
	}
	return containerspec.Check(c)
}
