package slurm

import (
	"strings"
	"testing"
)

func TestContainerOptions(t *testing.T) {
	f := serve(t, &fake{})
	for line, want := range map[string]string{
		"sbatch -D /w --container-image=./a.sqsh --container-mounts=/a,,d:/d:ro+rprivate --container-mounts=./e/:./e:rw,.": `image:"/w/a.sqsh"
			mounts{source:"/a" target:"/a"} mounts{source:"/w/d" target:"/d" read_only:true} mounts{source:"/w/e/" target:"/e"} mounts{source:"/w" target:"/w"}`,
		"sbatch --container-image=a --container-name=cuda:11 --container-workdir=/w --container-env=A,B --container-env=C": `image:"a" name:"cuda:11" work_dir:"/w" kept_variables:["A","B","C"]`,
		"sbatch --container-mount-home --container-writable --container-remap-root --container-entrypoint":                 `mount_home:true writable:true remap_root:true entrypoint:true`,
		"sbatch --no-container-mount-home --container-readonly --no-container-remap-root --no-container-entrypoint":        `mount_home:false writable:false remap_root:false entrypoint:false`,
		"PYXIS_CONTAINER_IMAGE=a PYXIS_CONTAINER_WRITABLE=0 PYXIS_CONTAINER_REMAP_ROOT=1 sbatch --container-image=b":       `image:"b" writable:false remap_root:true`,
	} {
		request, _ := f.submit(t, line, "#!/bin/sh\n")
		compareSpec(t, line, request.GetSpec(), `name:"sbatch" container{`+want+"}")
	}
	request, _ := f.submit(t, "sbatch", "#!/bin/sh\n#SBATCH --container-image nvcr.io\\#nvidia/pytorch:21.12-py3\n")
	compareSpec(t, "a directive", request.GetSpec(), `container{image:"nvcr.io#nvidia/pytorch:21.12-py3"}`)
}

func TestContainerOptionsThatAreRefused(t *testing.T) {
	f := serve(t, &fake{})
	for line, want := range map[string]string{
		"sbatch --container-image=":                 "the image's name is empty",
		"sbatch --container-mounts=/a:ro":           `the mount "/a:ro" needs an absolute path as its target`,
		"sbatch --container-mounts=/a:/b:noexec":    `has the flag "noexec"`,
		"sbatch --container-mounts=tmpfs:/b":        "only the node's files and directories",
		"sbatch --container-mounts=/":               "at the container's root",
		"sbatch --container-workdir=w":              `"w" is not an absolute path`,
		"sbatch --container-env=A=1":                "give only its name",
		"sbatch --container-name=a:no_exec":         ":no_exec is not supported",
		"salloc --container-save=a.sqsh":            "--container-save is not supported: ",
		"PYXIS_CONTAINER_WRITABLE=maybe sbatch":     "neither 0 nor 1",
		"srun --container-mounts=/a true":           "--container-mounts needs --container-image",
		"srun --container-image=dockerd://app true": "no source of images",
	} {
		if got := f.run(line, "#!/bin/sh\n"); got.status == 0 || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: %+v; want %q", line, got, want)
		}
	}
	if got := f.run("sbatch", "#!/bin/sh\n#SBATCH --container-image=nvcr.io#nvidia/pytorch\n"); got.status == 0 || !strings.Contains(got.stderr, `write \#`) {
		t.Errorf("a # in a directive: %+v", got)
	}
}
