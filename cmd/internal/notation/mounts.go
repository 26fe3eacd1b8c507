package notation

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// usualMountFlags ask for what every mount of a container is anyway.
var usualMountFlags = []string{"bind", "rbind", "private", "rprivate", "slave", "rslave", "nosuid", "x-create=auto", "x-create=dir", "x-create=file"}

// ParseMounts reads SRC[:DST[:FLAG+FLAG...]],... A source may be relative. A mount that has no DST gets no target.
func ParseMounts(list string) ([]*rpc.ContainerMount, error) {
	var mounts []*rpc.ContainerMount
	for item := range strings.SplitSeq(list, ",") {
		if item == "" { // Scripts join lists of which some are empty.
			continue
		}
		mount, err := parseMount(item)
		if err != nil {
			return nil, fmt.Errorf("the mount %.200q %w", item, err)
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

func parseMount(item string) (*rpc.ContainerMount, error) {
	source, rest, hasTarget := strings.Cut(item, ":")
	target, flags, _ := strings.Cut(rest, ":")
	mount := &rpc.ContainerMount{Source: []byte(source)}
	switch {
	case source == "":
		return nil, errors.New("has no source")
	case source == "tmpfs", source == "umount":
		return nil, fmt.Errorf("is not supported: only the node's files and directories can be mounted; write ./%s for one of that name", source)
	case !hasTarget:
		return mount, nil
	case strings.HasPrefix(target, "."):
		target = path.Join("/", target)
	case !path.IsAbs(target):
		return nil, errors.New("needs an absolute path as its target, as in SRC:/DST:ro")
	}
	mount.Target = []byte(target)
	for flag := range strings.SplitSeq(flags, "+") {
		switch {
		case flag == "ro", flag == "rw":
			mount.ReadOnly = flag == "ro"
		case flag != "" && !slices.Contains(usualMountFlags, flag):
			return nil, fmt.Errorf("has the flag %.40q, which is not supported; the flags are ro and rw", flag)
		}
	}
	return mount, nil
}

// FormatMounts is the reverse of ParseMounts.
func FormatMounts(mounts []*rpc.ContainerMount) string {
	var items []string
	for _, mount := range mounts {
		item := fmt.Sprintf("%s:%s", mount.GetSource(), mount.GetTarget())
		if mount.GetReadOnly() {
			item += ":ro"
		}
		items = append(items, item)
	}
	return strings.Join(items, ",")
}
