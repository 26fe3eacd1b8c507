package joboptions

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/containerspec"
)

// containerRows are the options of NVIDIA's pyxis. Every command reads the same variable for each.
func (p *Parser) containerRows() []row {
	shown := func(key string, value func(*rpc.Container) string) show {
		return show{key, func(j view.Job) string { return value(j.GetSpec().GetContainer()) }}
	}
	mountHome := func(c *rpc.Container, on bool) { c.MountHome = &on }
	writable := func(c *rpc.Container, on bool) { c.Writable = &on }
	remapRoot := func(c *rpc.Container, on bool) { c.RemapRoot = &on }
	entrypoint := func(c *rpc.Container, on bool) { c.Entrypoint = &on }
	return []row{
		{
			Option:     getopt.New("--container-image=IMAGE", p.setImage, "run in a container: [USER@][REGISTRY#]IMAGE[:TAG], a .sqsh or .sif file, or a directory"),
			everywhere: []string{"PYXIS_CONTAINER_IMAGE"},
			show:       shown("ContainerImage", func(c *rpc.Container) string { return string(c.GetImage()) }),
		},
		{
			Option:     getopt.New("--container-mounts=LIST", p.addMounts, "the node's paths that the container sees, each as SRC[:DST[:ro]]"),
			everywhere: []string{"PYXIS_CONTAINER_MOUNTS"},
			show:       shown("ContainerMounts", func(c *rpc.Container) string { return notation.FormatMounts(c.GetMounts()) }),
		},
		{
			Option:     getopt.New("--container-workdir=DIR", p.setContainerWorkDir, "the directory to run in there; by default the image's"),
			everywhere: []string{"PYXIS_CONTAINER_WORKDIR"},
			show:       shown("ContainerWorkDir", func(c *rpc.Container) string { return string(c.GetWorkDir()) }),
		},
		{
			Option:     getopt.New("--container-name=NAME", p.setContainerName, "keep the container for the job's later steps, which then need only its name"),
			everywhere: []string{"PYXIS_CONTAINER_NAME"},
			show:       shown("ContainerName", (*rpc.Container).GetName),
		},
		{
			Option:     getopt.New("--container-env=NAMES", p.addKeptVariables, "variables that keep the job's value, though the image sets them"),
			everywhere: []string{"PYXIS_CONTAINER_ENV"},
			show:       shown("ContainerEnv", func(c *rpc.Container) string { return strings.Join(c.GetKeptVariables(), ",") }),
		},
		{
			Option:     p.containerSwitch("--container-mount-home", mountHome, true, "mount the home directory in the container"),
			everywhere: []string{"PYXIS_CONTAINER_MOUNT_HOME"},
			show:       shown("ContainerFlags", containerFlags),
		},
		{Option: p.containerSwitch("--no-container-mount-home", mountHome, false, "do not mount it; this is the default")},
		{
			Option:     p.containerSwitch("--container-writable", writable, true, "the container's files may be changed, but never the image; this is the default"),
			everywhere: []string{"PYXIS_CONTAINER_WRITABLE"},
		},
		{
			Option:     p.containerSwitch("--container-readonly --no-container-writable", writable, false, "they may not be changed"),
			everywhere: []string{"PYXIS_CONTAINER_READONLY"},
		},
		{Option: p.containerSwitch("--no-container-readonly", writable, true, "the same as --container-writable")},
		{
			Option:     p.containerSwitch("--container-remap-root", remapRoot, true, "appear as root in the container, with no more rights on the node"),
			everywhere: []string{"PYXIS_CONTAINER_REMAP_ROOT"},
		},
		{Option: p.containerSwitch("--no-container-remap-root", remapRoot, false, "appear as oneself; this is the default")},
		{
			Option:     p.containerSwitch("--container-entrypoint", entrypoint, true, "run the image's entry point, with the command as its arguments"),
			everywhere: []string{"PYXIS_CONTAINER_ENTRYPOINT"},
		},
		{Option: p.containerSwitch("--no-container-entrypoint", entrypoint, false, "run the command itself; this is the default")},
		{Option: getopt.Ignore("--container-entrypoint-log", "the entry point's output always goes where the command's does")},
		{
			Option:     getopt.Refuse("--container-save=PATH", "a container ends with its job; build the image with apptainer build"),
			everywhere: []string{"PYXIS_CONTAINER_SAVE"},
		},
	}
}

func (p *Parser) container() *rpc.Container {
	if p.Options.Spec.Container == nil {
		p.Options.Spec.Container = &rpc.Container{}
	}
	return p.Options.Spec.Container
}

// containerSwitch returns an option that turns something on or off. Its variable may also say 0, which does the opposite.
func (p *Parser) containerSwitch(spec string, set func(*rpc.Container, bool), on bool, help string) getopt.Option {
	option := getopt.New(spec, func(value string) error {
		switch strings.ToLower(value) {
		case "", "y", "on":
			set(p.container(), on)
		case getopt.Off, "n", "off":
			set(p.container(), !on)
		default:
			return fmt.Errorf("%.40q is neither 0 nor 1", value)
		}
		return nil
	}, help)
	option.TakesOff = true
	return option
}

func (p *Parser) setImage(name string) error {
	if name == "" && p.inEnvironment {
		return nil
	}
	if name == "" { // The command would run on the node itself.
		return errors.New("the image's name is empty")
	}
	p.container().Image = []byte(name)
	_, err := containerspec.ParseImage(name)
	return err
}

func (p *Parser) addMounts(list string) error {
	mounts, err := notation.ParseMounts(list)
	p.container().Mounts = append(p.container().Mounts, mounts...)
	return err
}

func (p *Parser) setContainerWorkDir(dir string) error {
	return getopt.Bytes(&p.container().WorkDir)(dir)
}

func (p *Parser) setContainerName(name string) error {
	if name == "" && !p.inEnvironment {
		return errors.New("the container's name is empty")
	}
	for _, flag := range []string{":exec", ":no_exec"} {
		if strings.HasSuffix(name, flag) {
			return fmt.Errorf("%s is not supported: a step joins the container if that is running, and starts it if not", flag)
		}
	}
	return getopt.Text(&p.container().Name)(name)
}

func (p *Parser) addKeptVariables(list string) error {
	var names []string
	err := getopt.List(&names)(list)
	p.container().KeptVariables = append(p.container().KeptVariables, names...)
	return err
}

// containerFlags lists the switches that a job was given.
func containerFlags(c *rpc.Container) string {
	if c == nil {
		return ""
	}
	var words []string
	add := func(value *bool, on, off string) {
		if value != nil && *value {
			words = append(words, on)
		} else if value != nil {
			words = append(words, off)
		}
	}
	add(c.MountHome, "mount-home", "no-mount-home")
	add(c.Writable, "writable", "readonly")
	add(c.RemapRoot, "remap-root", "no-remap-root")
	add(c.Entrypoint, "entrypoint", "no-entrypoint")
	return strings.Join(words, ",")
}
