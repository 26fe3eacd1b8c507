package containerspec

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// DefaultRegistry has the images whose names give no registry.
const DefaultRegistry = "docker.io"

// Image is either a path on the node, or a reference to a registry.
type Image struct {
	// Path names a file or a directory. If it is set, no other field is.
	Path string

	// User, if set, picks one of the owner's logins at the registry.
	User                 string
	Registry, Repository string
	// One of Tag and Digest is set.
	Tag, Digest string
}

// Reference returns an image in a registry as Docker writes it.
func (i Image) Reference() string {
	if i.Digest != "" {
		return i.Registry + "/" + i.Repository + "@" + i.Digest
	}
	return i.Registry + "/" + i.Repository + ":" + i.Tag
}

// IsPath reports whether an image's name is a path. Any other name is looked for in a registry.
func IsPath(name string) bool {
	return strings.HasPrefix(name, "/") || strings.HasPrefix(name, ".") ||
		!strings.Contains(name, "://") && !strings.Contains(name, "#") && slices.Contains([]string{".sqsh", ".sqfs", ".squashfs", ".sif"}, path.Ext(name))
}

// The patterns are compiled late, since that would slow the start of every command.
var (
	registryName   = pattern(`^([a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?$`)
	repositoryName = pattern(`^[a-z0-9]+(([._]|__|-+|/)[a-z0-9]+)*$`)
	tagName        = pattern(`^\w[\w.-]{0,127}$`)
	digestName     = pattern(`^sha256:[0-9a-f]{64}$`)
)

func pattern(text string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
	return func(s string) bool { return compiled().MatchString(s) }
}

// ParseImage reads a path, or [docker://][USER@][REGISTRY#]IMAGE[:TAG][@DIGEST]. A slash may stand for the #, as in Docker.
func ParseImage(name string) (Image, error) {
	if IsPath(name) {
		return Image{Path: name}, nil
	}
	rest := strings.TrimPrefix(name, "docker://")
	if scheme, _, found := strings.Cut(rest, "://"); found {
		return Image{}, fmt.Errorf("%.20q is no source of images; give a registry's image, a .sqsh or .sif file, or a directory", scheme+"://")
	}
	image, err := parseReference(rest)
	if err != nil {
		return Image{}, fmt.Errorf("%.200q is not the name of an image: %w", name, err)
	}
	return image, nil
}

func parseReference(rest string) (Image, error) {
	var image Image
	if at := strings.LastIndex(rest, "sha256:"); at > 0 && strings.ContainsRune("@:", rune(rest[at-1])) {
		rest, image.Digest = rest[:at-1], rest[at:]
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		image.User, rest = rest[:at], rest[at+1:]
	}
	if registry, below, found := strings.Cut(rest, "#"); found {
		image.Registry, rest = registry, below
	} else if first, below, found := strings.Cut(rest, "/"); found && (strings.ContainsAny(first, ".:") || first == "localhost") {
		image.Registry, rest = first, below
	}
	repository, tag, tagged := strings.Cut(rest, ":")
	switch {
	case image.Registry != "" && !registryName(image.Registry):
		return image, errors.New("its registry is not a host's name with an optional port")
	case !repositoryName(repository):
		return image, errors.New("a repository has lower-case letters, digits and . _ - /, and a path begins with / or ./")
	case tagged && !tagName(tag):
		return image, errors.New("a tag has up to 128 letters, digits and . _ -")
	case image.Digest != "" && !digestName(image.Digest):
		return image, errors.New("a digest is sha256: and 64 hexadecimal digits")
	case image.Registry == "" && !strings.Contains(repository, "/") && (strings.Contains(repository, ".") || repository == "localhost"):
		return image, errors.New(`it looks like a registry alone. On an #SBATCH line, write \# or use quotes; a path begins with / or ./`)
	}
	image.Registry, image.Repository = cmp.Or(image.Registry, DefaultRegistry), repository
	if image.Registry == DefaultRegistry && !strings.Contains(repository, "/") {
		image.Repository = "library/" + repository
	}
	if image.Digest == "" {
		image.Tag = cmp.Or(tag, "latest")
	}
	return image, nil
}
