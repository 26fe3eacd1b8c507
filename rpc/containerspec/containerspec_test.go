package containerspec

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

func TestParseImage(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	for name, want := range map[string]string{
		"ubuntu":                                   "docker.io/library/ubuntu:latest",
		"docker://ubuntu:22.04":                    "docker.io/library/ubuntu:22.04",
		"pytorch/pytorch:2.4.0":                    "docker.io/pytorch/pytorch:2.4.0",
		"nvcr.io#nvidia/pytorch:24.01-py3":         "nvcr.io/nvidia/pytorch:24.01-py3",
		"nvcr.io/nvidia/pytorch:24.01-py3":         "nvcr.io/nvidia/pytorch:24.01-py3",
		"docker://$oauthtoken@nvcr.io#nvidia/cuda": "$oauthtoken nvcr.io/nvidia/cuda:latest",
		"me@example.org@hub:5005#a/b_c:v1.3":       "me@example.org hub:5005/a/b_c:v1.3",
		"localhost/app":                            "localhost/app:latest",
		"[::1]:5000#app:1.sif":                     "[::1]:5000/app:1.sif",
		"ubuntu:22.04@" + digest:                   "docker.io/library/ubuntu@" + digest,
		"hub#app:" + digest:                        "hub/app@" + digest,
	} {
		image, err := ParseImage(name)
		if got := strings.TrimSpace(image.User + " " + image.Reference()); err != nil || got != want {
			t.Errorf("%s is %s, %v; want %s", name, got, err, want)
		}
	}
	for _, name := range []string{"/images/a#b", "./root", "../root", "nvidia+pytorch+24.01.sqsh", "images/app.sif"} {
		if image, err := ParseImage(name); err != nil || image != (Image{Path: name}) {
			t.Errorf("%s is %+v, %v", name, image, err)
		}
	}
	for name, want := range map[string]string{
		"nvcr.io":          `write \#`,
		"localhost:5000":   `write \#`,
		"Ubuntu":           "lower-case",
		"--help":           "lower-case",
		"hub#":             "lower-case",
		"$(id)#app":        "not a host's name",
		"ubuntu:":          "a tag has",
		"ubuntu:1;id":      "a tag has",
		"app@sha256:12":    "a digest is",
		"dockerd://ubuntu": "no source of images",
	} {
		if _, err := ParseImage(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q", name, err, want)
		}
	}
}

func mount(source, target string) []*rpc.ContainerMount {
	return []*rpc.ContainerMount{{Source: []byte(source), Target: []byte(target)}}
}

func TestCheck(t *testing.T) {
	for want, c := range map[string]*rpc.Container{
		`the image "a.sqsh" is not an absolute path`:  {Image: []byte("a.sqsh")},
		"not the name of an image":                    {Image: []byte("A")},
		`source "data" is not an absolute path`:       {Mounts: mount("data", "/data")},
		`target "" is not an absolute path`:           {Mounts: mount("/data", "")},
		"cannot be mounted at the container's root":   {Mounts: mount("/data", "/x/..")},
		`source "/a\nb" holds a control character`:    {Mounts: mount("/a\nb", "/data")},
		"may have at most 256":                        {Mounts: slices.Repeat(mount("/a", "/b"), MaxMounts+1)},
		`directory "work" is not an absolute path`:    {WorkDir: []byte("work")},
		`"A=1" is not the name of a variable`:         {KeptVariables: []string{"A=1"}},
		"is longer than the limit of 255 bytes":       {Name: strings.Repeat("n", 256)},
		"options are longer than the limit of 65536 ": {KeptVariables: slices.Repeat([]string{"NAME"}, 20_000)},
	} {
		if err := Check(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v; want %q", err, want)
		}
	}
}

func TestOfStep(t *testing.T) {
	job := &rpc.Container{Image: []byte("a"), Name: "job", Mounts: mount("/a", "/a"), Writable: new(true), RemapRoot: new(true)}
	if got := OfStep(job, nil); !proto.Equal(got, job) {
		t.Errorf("a step without options gets %v", got)
	}
	got := OfStep(job, &rpc.Container{Image: []byte("b"), Mounts: mount("/b", "/b"), Writable: new(false)})
	want := &rpc.Container{Image: []byte("b"), Mounts: append(mount("/a", "/a"), mount("/b", "/b")...), Writable: new(false), RemapRoot: new(true)}
	if !proto.Equal(got, want) || len(job.Mounts) != 1 {
		t.Errorf("a step with its own image gets %v", got)
	}
	if Wanted(OfStep(nil, &rpc.Container{Writable: new(true)})) {
		t.Error("a switch alone asks for a container")
	}
}
