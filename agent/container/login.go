package container

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/quorate/quorate/rpc/containerspec"
)

// The variables in which Apptainer takes a login.
const (
	usernameVariable = "APPTAINER_DOCKER_USERNAME"
	passwordVariable = "APPTAINER_DOCKER_PASSWORD"
)

// dockerHub are the names under which enroot's users file their login at the default registry.
var dockerHub = []string{containerspec.DefaultRegistry, "auth.docker.io", "registry-1.docker.io", "index.docker.io"}

// findLogin returns the owner's login for an image, or the zero value if there is none. It looks in Apptainer's variables, in
// enroot's file, and then in Docker's or Apptainer's.
func findLogin(image containerspec.Image, repository authn.Resource) (authn.AuthConfig, error) {
	logins := []authn.AuthConfig{{Username: os.Getenv(usernameVariable), Password: os.Getenv(passwordVariable)}}

	home := cmp.Or(os.Getenv("HOME"), "/")
	settings := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	file := filepath.Join(cmp.Or(os.Getenv("ENROOT_CONFIG_PATH"), filepath.Join(settings, "enroot")), ".credentials")
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return authn.AuthConfig{}, err
	}
	logins = append(logins, netrcLogins(string(text), image.Registry)...)
	for _, login := range logins {
		if login.Username != "" && (image.User == "" || image.User == login.Username) {
			return login, nil
		}
	}

	login, err := dockerLogin(home, repository)
	if err == nil && image.User != "" && login.Username != image.User {
		err = fmt.Errorf("there is no password for %s at %s in %s", image.User, image.Registry, file)
	}
	return login, err
}

// dockerLogin reads Docker's file, or else the one of the same format that apptainer registry login writes.
func dockerLogin(home string, repository authn.Resource) (authn.AuthConfig, error) {
	if os.Getenv("REGISTRY_AUTH_FILE") == "" {
		if err := os.Setenv("REGISTRY_AUTH_FILE", filepath.Join(home, ".apptainer", "docker-config.json")); err != nil {
			return authn.AuthConfig{}, err
		}
	}
	found, err := authn.DefaultKeychain.Resolve(repository)
	if err != nil {
		return authn.AuthConfig{}, fmt.Errorf("cannot read Docker's logins: %w", err)
	}
	login, err := found.Authorization()
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return *login, nil
}

// netrcLogins returns a registry's logins from lines of the form "machine HOST login USER password PASSWORD". A host counts with
// or without its port.
func netrcLogins(text, registry string) (logins []authn.AuthConfig) {
	host, _, _ := strings.Cut(registry, ":")
	hosts := []string{registry, host}
	if slices.Contains(dockerHub, registry) {
		hosts = dockerHub
	}
	var words []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	matches := false
	for pair := range slices.Chunk(words[:len(words)&^1], 2) {
		switch key, value := pair[0], pair[1]; {
		case key == "machine":
			matches = slices.Contains(hosts, value)
			if matches {
				logins = append(logins, authn.AuthConfig{})
			}
		case key == "login" && matches:
			logins[len(logins)-1].Username = value
		case key == "password" && matches:
			logins[len(logins)-1].Password = value
		}
	}
	return logins
}
