package containerspec

import (
	"fmt"
	"path"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

const (
	// MaxSize is the encoded size of a container's options in bytes.
	MaxSize = 64 << 10
	// MaxMounts is the number of its mounts.
	MaxMounts = 256

	maxPath = 4095
	maxName = 255
)

// Check says what is wrong with a container's options, which may be nil.
func Check(c *rpc.Container) error {
	if proto.Size(c) > MaxSize {
		return fmt.Errorf("the container's options are longer than the limit of %d bytes", MaxSize)
	}
	if len(c.GetMounts()) > MaxMounts {
		return fmt.Errorf("the container has %d mounts, and may have at most %d", len(c.GetMounts()), MaxMounts)
	}
	if err := checkImage(string(c.GetImage())); err != nil {
		return err
	}
	for _, mount := range c.GetMounts() {
		if err := checkMount(mount); err != nil {
			return err
		}
	}
	if len(c.GetWorkDir()) > 0 {
		if err := checkPath("the container's working directory", string(c.GetWorkDir())); err != nil {
			return err
		}
	}
	for _, name := range c.GetKeptVariables() {
		if name == "" || strings.Contains(name, "=") {
			return fmt.Errorf("%.40q is not the name of a variable; export it with its value, and give only its name", name)
		}
		if err := checkText("the name of the variable", name, maxName); err != nil {
			return err
		}
	}
	return checkText("the container's name", c.GetName(), maxName)
}

func checkImage(name string) error {
	if name == "" {
		return nil
	}
	if IsPath(name) {
		return checkPath("the image", name)
	}
	if _, err := ParseImage(name); err != nil {
		return err
	}
	return checkText("the image", name, maxPath)
}

func checkMount(mount *rpc.ContainerMount) error {
	if err := checkPath("the mount's source", string(mount.GetSource())); err != nil {
		return err
	}
	if path.Clean(string(mount.GetTarget())) == "/" {
		return fmt.Errorf("%.200q cannot be mounted at the container's root", mount.GetSource())
	}
	return checkPath("the mount's target", string(mount.GetTarget()))
}

func checkPath(what, name string) error {
	if !path.IsAbs(name) {
		return fmt.Errorf("%s %.200q is not an absolute path", what, name)
	}
	return checkText(what, name, maxPath)
}

func checkText(what, text string, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("%s %.40q is longer than the limit of %d bytes", what, text, limit)
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("%s %.200q holds a control character", what, text)
	}
	return nil
}
