package containers

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// testRegistry is a registry on loopback.
type testRegistry struct {
	host string
	// login, if set, is the USER:PASSWORD that every request needs.
	login atomic.Pointer[string]
	// blobs counts the requests for blobs. While stalled is set, they get no answer.
	blobs   atomic.Int32
	stalled atomic.Bool
}

func startRegistry(t *testing.T) *testRegistry {
	r := &testRegistry{}
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		user, password, _ := request.BasicAuth()
		if login := r.login.Load(); login != nil && *login != user+":"+password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "log in first", http.StatusUnauthorized)
			return
		}
		if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/blobs/") {
			stalled := r.stalled.Load()
			r.blobs.Add(1)
			if stalled {
				<-request.Context().Done()
				return
			}
		}
		images.ServeHTTP(w, request)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.host = server.Listener.Addr().String()
	return r
}

// tree is an image's files by their absolute paths. Content that begins with "-> " makes a link.
type tree map[string]string

// push stores an image of one layer under REPOSITORY:TAG, and returns its digest.
func (r *testRegistry) push(t *testing.T, tagged string, files tree, config v1.Config) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if target, isLink := strings.CutPrefix(files[path], "-> "); isLink {
			must(archive.WriteHeader(&tar.Header{Name: path[1:], Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		must(archive.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(files[path]))}))
		_, err := io.WriteString(archive, files[path])
		must(err)
	}
	must(archive.Close())
	image, err := mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1),
		&v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	must(err)
	image, err = mutate.AppendLayers(mutate.ConfigMediaType(image, types.OCIConfigJSON), static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
	must(err)
	reference, err := name.ParseReference(r.host + "/" + tagged)
	must(err)
	must(remote.Write(reference, image))
	digest, err := image.Digest()
	must(err)
	return digest.String()
}
