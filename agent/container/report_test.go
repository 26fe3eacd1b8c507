package container

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/quorate/quorate/rpc"
)

func TestTheVariablesOfAnImageFromEnroot(t *testing.T) {
	root := t.TempDir()
	must(t, errors.Join(
		os.MkdirAll(root+gpuLibraries+"/libcuda.so", 0o700), os.Mkdir(root+"/etc", 0o700),
		os.WriteFile(root+"/etc/rc", []byte("mkdir -p \"/my work\"\ncd \"/my work\" && unset OLDPWD || exit 1\n"), 0o600),
		os.WriteFile(root+"/etc/environment", []byte(`# A=comment
PATH="/opt/bin:/bin"
KEPT=image
CUDA_VISIBLE_DEVICES=0,1,2
ROCR_VISIBLE_DEVICES=0
SLURM_NTASKS=9
SHOWN=${DISPLAY}/$DISPLAY
`), 0o600)))
	report := inspect(root, Squashfs, []string{"PATH=/usr/bin", "HOME=/root", "LD_LIBRARY_PATH=" + gpuLibraries, "PS1=>", "APPTAINER_BIND=/tmp"})
	job := []string{"PATH=/host", "KEPT=job", "CUDA_VISIBLE_DEVICES=1", "DISPLAY=:0", "HOME=/home/me", "LD_LIBRARY_PATH=/mine", "PWD=/home/me"}
	got := strings.Join(report.Environment(job, &rpc.Container{KeptVariables: []string{"KEPT"}}, true), " ")
	const want = "PATH=/opt/bin:/bin:/.quorate/bin KEPT=job CUDA_VISIBLE_DEVICES=1 DISPLAY=:0 HOME=/root LD_LIBRARY_PATH=/mine:/.singularity.d/libs SHOWN=:0/$DISPLAY"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if dirs := report.Dirs(nil, "/home/me"); !slices.Equal(dirs, []string{"/my work", "/home/me", "/"}) {
		t.Errorf("the directories are %q", dirs)
	}
}

func TestAReportIsBounded(t *testing.T) {
	for _, text := range []string{
		`{"WorkDir":"` + strings.Repeat("x", maxReport) + `"}`,
		`{"Entrypoint":[` + strings.Repeat(`"",`, maxReportItems) + `""]}`,
	} {
		if _, err := ReadReport(strings.NewReader(text)); !errors.Is(err, ErrLargeReport) {
			t.Errorf("%.20s gives %v", text, err)
		}
	}
}

func TestGPUsAndMountsReachTheRuntime(t *testing.T) {
	mount := func(source, target string, readOnly bool) *rpc.ContainerMount {
		return &rpc.ContainerMount{Source: []byte(source), Target: []byte(target), ReadOnly: readOnly}
	}
	got := strings.Join(Runtime{}.HoldCommand(Settings{Root: "/image", NVIDIA: true, Mounts: []*rpc.ContainerMount{
		mount("/inner", "/data/inner", false), mount("/old", "/data", false), mount("/a,b:c", "/data/", true), mount("/dev/infiniband", "/dev/infiniband", false),
	}}), " ")
	const want = `home --nv --mount type=bind,"source=/a,b:c",destination=/data,ro --mount type=bind,source=/inner,destination=/data/inner /image `
	if !strings.Contains(got, want) {
		t.Errorf("%q is missing from %q", want, got)
	}
}

func TestLoginsInEnrootsFile(t *testing.T) {
	const text = `# NGC and Docker Hub
machine nvcr.io login $oauthtoken password key
machine auth.docker.io
	login me password hub
machine nvcr.io login other password second`
	for registry, want := range map[string][]authn.AuthConfig{
		"nvcr.io:443": {{Username: "$oauthtoken", Password: "key"}, {Username: "other", Password: "second"}},
		"docker.io":   {{Username: "me", Password: "hub"}},
		"example.org": nil,
	} {
		if got := netrcLogins(text, registry); !slices.Equal(got, want) {
			t.Errorf("%s has the logins %v", registry, got)
		}
	}
}
