package container

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/quorate/quorate/rpc/containerspec"
)

// workDirFile is where fetch notes an image's working directory, which Apptainer does not keep. It is below the image's root.
const workDirFile = ".singularity.d/workdir"

// registryVariables are those of a job's variables that say how to reach a registry and where the owner's logins are.
var registryVariables = []string{
	"HOME", "XDG_CONFIG_HOME", "ENROOT_CONFIG_PATH", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE", usernameVariable, passwordVariable,
	"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR",
}

// RegistryEnvironment returns the part of a job's environment that DigestCommand and FetchCommand need.
func RegistryEnvironment(job []string) []string {
	return slices.DeleteFunc(slices.Clone(job), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(registryVariables, name)
	})
}

// DigestCommand prints the digest that an image's tag stands for now, as its last line. Apptainer cannot tell that
// without fetching the image.
func DigestCommand(image containerspec.Image) []string {
	return []string{self, helperName, digestTask, helperArgument(image)}
}

// FetchCommand has Apptainer unpack a registry's image to a root, with the owner's login.
func (r Runtime) FetchCommand(image containerspec.Image, root string) []string {
	return []string{self, helperName, fetchTask, r.Apptainer, helperArgument(image), root}
}

func helperArgument(image containerspec.Image) string {
	return "docker://" + image.User + "@" + strings.Replace(image.Reference(), "/", "#", 1)
}

// source is an image in a registry, and how to get at it.
type source struct {
	reference name.Reference
	login     authn.AuthConfig
}

func findSource(argument string) (*source, error) {
	image, err := containerspec.ParseImage(argument)
	if err != nil {
		return nil, err
	}
	reference, err := name.ParseReference(image.Reference())
	if err != nil {
		return nil, err
	}
	login, err := findLogin(image, reference.Context())
	return &source{reference, login}, err
}

func (s *source) options() []remote.Option {
	login := authn.Anonymous
	if s.login != (authn.AuthConfig{}) {
		login = authn.FromConfig(s.login)
	}
	return []remote.Option{
		remote.WithAuth(login), remote.WithTransport(encryptedOnly{}), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
	}
}

// encryptedOnly allows plain HTTP only on loopback. The library would fall back to it for any private address.
type encryptedOnly struct{}

func (encryptedOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !isLoopback(request.URL.Hostname()) {
		return nil, errors.New("only a registry on loopback may use plain HTTP")
	}
	return remote.DefaultTransport.RoundTrip(request)
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func printDigest(argument string) error {
	s, err := findSource(argument)
	if err != nil {
		return err
	}
	// Registries do not count a HEAD as a pull. But not all answer it, and its errors have no text.
	found, err := remote.Head(s.reference, s.options()...)
	if err != nil {
		whole, err := remote.Get(s.reference, s.options()...)
		if err != nil {
			return err
		}
		found = &whole.Descriptor
	}
	_, err = fmt.Print("\n", found.Digest)
	return err
}

func fetch(r Runtime, argument, root string) error {
	s, err := findSource(argument)
	if err != nil {
		return err
	}
	image, err := remote.Image(s.reference, s.options()...)
	if err != nil {
		return err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return err
	}
	args := r.UnpackCommand("docker://"+s.reference.Name(), root)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, os.Environ()
	if s.login.Username != "" {
		cmd.Env = append(cmd.Env, usernameVariable+"="+s.login.Username, passwordVariable+"="+s.login.Password)
	}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	unpacked, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer unpacked.Close()
	return unpacked.WriteFile(workDirFile, []byte(config.Config.WorkingDir), 0o644)
}
