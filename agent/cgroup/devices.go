package cgroup

import (
	"errors"
	"fmt"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices" // It sets cgroups.DevicesSetV2.
	devices "github.com/opencontainers/cgroups/devices/config"
	"golang.org/x/sys/unix"
)

// deny keeps the processes of a group from opening some device files.
func deny(unified bool, dir string, files []string) error {
	if unified {
		return denyUnified(dir, files)
	}
	rules, err := denials(files)
	for _, rule := range rules {
		if err == nil {
			err = cgroups.WriteFile(dir, "devices.deny", rule.CgroupString())
		}
	}
	return err
}

func denyUnified(dir string, files []string) error {
	// There the kernel refuses a device filter, and the library reports success all the same.
	if userns.RunningInUserNS() {
		return errors.New("devices cannot be denied from within a user namespace")
	}
	rules, err := denials(files)
	if err != nil {
		return err
	}
	rest := &devices.Rule{Type: devices.WildcardDevice, Major: devices.Wildcard, Minor: devices.Wildcard, Permissions: "rwm", Allow: true}
	return cgroups.DevicesSetV2(dir, &cgroups.Resources{Devices: append([]*devices.Rule{rest}, rules...)})
}

func denials(files []string) ([]*devices.Rule, error) {
	var rules []*devices.Rule
	for _, file := range files {
		var stat unix.Stat_t
		if err := unix.Stat(file, &stat); err != nil {
			return nil, fmt.Errorf("the GPU's device %s: %w", file, err)
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFCHR {
			return nil, fmt.Errorf("the GPU's file %s is not a character device", file)
		}
		rules = append(rules, &devices.Rule{
			Type: devices.CharDevice, Major: int64(unix.Major(stat.Rdev)), Minor: int64(unix.Minor(stat.Rdev)), Permissions: "rwm",
		})
	}
	return rules, nil
}
