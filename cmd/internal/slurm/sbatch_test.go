package slurm

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/quorate/quorate/rpc"
)

func (f *fake) submit(t *testing.T, line, script string) (*rpc.SubmitJobRequest, result) {
	t.Helper()
	got := f.run(line, script)
	if got.status != 0 || got.stdout != "Submitted batch job 7\n" {
		t.Fatalf("%s < %q: %+v", line, script, got)
	}
	return (*f.request.Load()).(*rpc.SubmitJobRequest), got
}

func compareSpec(t *testing.T, what string, got *rpc.JobSpec, want string) {
	t.Helper()
	origin := protocmp.IgnoreFields(got, "work_dir", "submit_dir", "submit_host", "umask", "resource_limits", "submit_line")
	if !strings.Contains(want, "name:") || strings.Contains(want, "licenses") || strings.Contains(want, "gres{") {
		want += ` name: "sbatch"`
	}
	if diff := cmp.Diff(parse(t, &rpc.JobSpec{}, want), got, protocmp.Transform(), protocmp.IgnoreEmptyMessages(), origin); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestSbatchOptions(t *testing.T) {
	f := serve(t, &fake{})
	for options, want := range map[string]string{
		"-N2-4 -n8 -c2 --mincpus=3 --exclusive":      `resources{min_nodes:2 max_nodes:4 tasks:8 cpus_per_task:2 min_cpus_per_node:3 exclusive:true}`,
		"--nodes=1k --tasks-per-node 2":              `resources{min_nodes:1024 tasks_per_node:2}`,
		"-N4 -n2":                                    `resources{min_nodes:2 tasks:2}`,
		"--mem=1.5G":                                 `resources{memory_per_node_mb:1536}`,
		"--mem=0":                                    `resources{memory_per_node_mb:0}`,
		"--mem-per-cpu=1500K":                        `resources{memory_per_cpu_mb:2}`,
		"--mem-per-gpu=2G -G a100:3":                 `resources{memory_per_gpu_mb:2048 gpus:3 gpu_type:"a100"}`,
		"--gres=gpu --cpus-per-gpu=4":                `resources{gpus_per_node:1 cpus_per_gpu:4}`,
		"--gres=gpu:v100:4 --gres=gpu:2":             `resources{gpus_per_node:2}`,
		"--gres=gpu:2080ti":                          `resources{gpus_per_node:1 gpu_type:"2080ti"}`,
		"--gpus=2 --ntasks-per-gpu=3":                `resources{gpus:2 tasks:6 tasks_per_gpu:3}`,
		"--gres=gpu:1,scratch:ssd:10G,fpga,lustre:0": `resources{gpus_per_node:1 gres{name:"scratch" type:"ssd" count:10737418240} gres{name:"fpga" count:1}}`,
		"-N1 -B 2:4:1 -c2 --tmp=2G":                  `resources{min_nodes:1 sockets_per_node:2 cores_per_socket:4 threads_per_core:1 cpus_per_task:2 tasks_per_node:4 tmp_disk_mb:2048}`,
		"--hint=memory_bound -S2":                    `resources{threads_per_core:1 spread_over_sockets:true specialized_cores:2}`,
		"--hint=nomultithread --ntasks-per-core=2":   `resources{tasks_per_core:2}`,
		"-m arbitrary -w n2,n1,n2":                   `resources{tasks:3 required_nodes:"n[2,1]" required_node_tasks:[2,1]}`,
		"--gpus-per-socket=2 --sockets-per-node=2 --gres-flags=enforce-binding": `resources{gpus_per_socket:2 sockets_per_node:2 cpus_near_gpus:true}`,
		"-n2 --gpus-per-task=1 -C a&(b|c)":                                      `resources{tasks:2 gpus_per_task:1 constraint:"a&(b|c)"}`,
		"-w n1,n2 -x n[3-4] --reservation r":                                    `resources{required_nodes:"n[1-2]" excluded_nodes:"n[3-4]" reservation:"r"}`,
		"--segment=2 --exclusive --exclusive=TOPO":                              `resources{segment_nodes:2 exclusive_blocks:true}`,
		"--exclusive=topo --exclusive":                                          `resources{exclusive:true}`,
		"-L a,b:2 --switches=2@1:30":                                            `resources{licenses{name:"a" count:1} licenses{name:"b" count:2} max_switches:2 switch_wait{seconds:90}}`,
		"-t 5:30 --time-min=2":                                                  `resources{time_limit{seconds:360} min_time{seconds:120}}`,
		"-p a,b -A c -q d --comment=e --nice":                                   `partitions:"a" partitions:"b" account:"c" qos:"d" comment:"e" nice:100`,
		"-o none -e e -i i --open-mode=append":                                  `stdout:"/dev/null" stderr:"e" stdin:"i" open_mode:OPEN_MODE_APPEND`,
		"--signal=B:USR2@30":                                                    `warning{signal{number:12 target:SIGNAL_TARGET_SCRIPT} lead{seconds:30}}`,
		"--signal=10 --no-requeue":                                              `warning{signal{number:10} lead{seconds:60}} no_requeue:true`,
		"--no-requeue --requeue --export=NONE":                                  `login_environment:true requeue:true`,
		"--max-requeue=exit_code:1,3":                                           `requeue_limits{launch_failure{count:3} node_failure{count:3} exit_code{count:1} preemption{count:3} auto_resume{count:3} stall{count:3}}`,
		"--max-requeue=stall:1,auto_resume:9":                                   `requeue_limits{auto_resume{count:9} stall{count:1}}`,
		"--auto-resume --stall-timeout=1:30 -k":                                 `auto_resume:true stall_timeout{seconds:90} no_kill:true`,
		"--auto-resume=1 --stall-timeout=5":                                     `auto_resume:true stall_timeout{seconds:300}`,
		"--auto-resume --auto-resume=0 -k --no-kill=off --stall-timeout=0":      ``,
		"--max-requeue=preemption:unlimited":                                    `requeue_limits{preemption{unlimited:true}}`,
		"-a 1-9:2%3":                                                            `array{tasks{first:1 last:9 step:2} throttle:3}`,
		"--kill-on-invalid-dep=yes -d 4":                                        `dependencies{conditions{kind:DEPENDENCY_KIND_AFTER_ANY job_id:4} cancel_if_never:true}`,
		"--wckey=w --hint=nomultithread":                                        `resources{threads_per_core:1}`,
		"--mail-type=FAIL --mail-type=end,TIME_LIMIT_90":                        `mail_events:MAIL_EVENT_END mail_events:MAIL_EVENT_FAIL mail_events:MAIL_EVENT_TIME_LIMIT_90`,
	} {
		request, _ := f.submit(t, "sbatch "+options, "#!/bin/sh\n")
		compareSpec(t, options, request.GetSpec(), want)
	}
}

func TestSbatchRefusesOptions(t *testing.T) {
	f := serve(t, &fake{})
	for _, c := range []struct {
		options string
		status  int
		words   string
	}{
		{"--time=1h", 255, "sbatch: error: Invalid --time specification\n"},
		{"--mem=100B", 255, "Invalid --mem specification"},
		{"--mem=1G --mem-per-cpu=1G", 1, "mutually exclusive"},
		{"-n0", 1, `Invalid numeric value "0" for --ntasks.`},
		{"-N0", 1, "Batch job submission failed: Node count specification invalid"},
		{"-N3-2", 255, "Maximum node count 2 is less than minimum node count 3"},
		{"-N1 -w n[1-2]", 1, "invalid number of nodes (-N 2-1)"},
		{"-a 5-1", 1, "Batch job submission failed: Invalid job array specification"},
		{"-d bogus:1", 1, "Batch job submission failed: Job dependency problem"},
		{"--gres=foo:-1", 1, "Invalid generic resource (gres) specification"},
		{"--gpus-per-socket=1", 1, "needs --sockets-per-node"},
		{"--gpu-bind=mask_gpu:0", 255, "is not a hexadecimal mask with a bit set"},
		{"--gpu-bind=per_task", 255, "needs a count"},
		{"--mem-bind=map_mem:1*0", 255, "does not end in a count"},
		{"-m block:round", 255, "is not one of block, cyclic, fcyclic"},
		{"-m plane", 1, "needs their size"},
		{"-n4 -m arbitrary -w n1,n2", 1, "has 2 entries, and there are 4 tasks"},
		{"-B 2:0", 255, "is not a shape"},
		{"--cpu-freq=high", 255, "--cpu-freq is not supported: "},
		{"--gres=gpu:a:1 -G b:2", 1, "one type of GPU"},
		{"--max-requeue=preempt:1", 255, "launch_failure, node_failure, exit_code, preemption"},
		{"--max-requeue=-1", 255, "launch_failure, node_failure, exit_code, preemption"},
		{"--auto-resume=2", 255, "neither 0 nor 1"},
		{"--stall-timeout=5m", 255, "Invalid --stall-timeout specification"},
		{"--no-kill=never", 255, "neither on nor off"},
		{"--mail-type=BOGUS", 255, "Invalid --mail-type specification"},
		{"--job_name=a", 255, "sbatch: unrecognized option '--job_name=a'\nsbatch: did you mean '--job-name'?\nTry \"sbatch --help\""},
		{"--wrap true extra", 1, "Script arguments not permitted with --wrap option"},
		{"no\x1bsuch.sh", 1, "Unable to open file no?such.sh"},
	} {
		f.refuses(t, "sbatch "+c.options, "#!/bin/sh\n", c.status, c.words)
	}
	f.refuses(t, "SBATCH_TIMELIMIT=bad sbatch -t3", "#!/bin/sh\n", 255, "in the environment variable SBATCH_TIMELIMIT")
}

func TestSbatchDirectives(t *testing.T) {
	f := serve(t, &fake{})
	for lines, want := range map[string]string{
		`#SBATCH -J a # note`:                     "a",
		`#SBATCH -J a#b`:                          "a",
		`#SBATCH -J a\#b`:                         "a#b",
		`#SBATCH -J "a # b"`:                      "a # b",
		`#SBATCH --job-name=a" "'b'`:              "a b",
		`#SBATCH -J "it's"`:                       "it's",
		`#SBATCH-J=$USER`:                         "=$USER",
		"#SBATCH\t-J\ta\r":                        "a",
		"#SBATCH -J a \\\n#SBATCH\n#SBATCH -J b":  "b",
		"\n  \n# c\n  # c\n#SBATCH -J a":          "a",
		"#PBS -N b\n#SBATCH -J a --wrap=date":     "a",
		"##SBATCH -J a\n#sbatch -J a":             "sbatch",
		" #SBATCH -J a\necho\n#SBATCH -J a\n#PBS": "sbatch",
	} {
		script := "#!/bin/sh\n" + lines + "\ntrue\n"
		request, got := f.submit(t, "sbatch", script)
		if request.GetSpec().GetName() != want || string(request.GetScript()) != script || got.stderr != "" {
			t.Errorf("%q: name %q, script %q, %q; want the name %q", lines, request.GetSpec().GetName(), request.GetScript(), got.stderr, want)
		}
	}
}

func TestSbatchReadsPBSAndLSF(t *testing.T) {
	f := serve(t, &fake{})
	for lines, want := range map[string]string{
		"echo\n#PBS -N a -q short -j oe -V":                    `name:"a" partitions:"short"`,
		"#PBS -l nodes=2:ppn=3:gpus=1:ib,walltime=90,mem=1gb":  `resources{min_nodes:2 tasks_per_node:3 gpus_per_node:1 constraint:"ib" time_limit{seconds:120} memory_per_node_mb:1024}`,
		"#PBS -l select=2:ncpus=3:mem=1gb -r n -o host:/logs/": `resources{min_nodes:2 min_cpus_per_node:3 memory_per_node_mb:1024} no_requeue:true stdout:"/logs/%x.o%j"`,
		"#SBATCH -J b --mem-per-cpu=5\n#PBS -N a -l mem=1gb":   `name:"b" resources{memory_per_cpu_mb:5}`,
		"#PBS -I\n#SBATCH --ignore-pbs":                        ``,
		"#BSUB -J a[1-3]%2 -W 1:30 -n 4":                       `name:"a" array{tasks{first:1 last:3 step:1} throttle:2} resources{tasks:4 time_limit{seconds:5400}}`,
	} {
		request, _ := f.submit(t, "sbatch", "#!/bin/sh\n"+lines+"\n")
		compareSpec(t, lines, request.GetSpec(), want)
	}
}

func TestSbatchRefusesScripts(t *testing.T) {
	f := serve(t, &fake{})
	for _, c := range []struct {
		script string
		status int
		words  string
	}{
		{"", 1, "Batch script is empty!"},
		{" \n\n", 1, "only whitespace"},
		{"\n#!/bin/sh\n", 1, "This does not look like a batch script."},
		{"\xff\xfe#\x00!\x00", 1, "UTF-16"},
		{"#!/bin/sh\rtrue\r", 1, "carriage return"},
		{"#!/bin/sh\ntrue\x00\n", 1, "standard input, line 2"},
		{"#!/bin/sh\n" + strings.Repeat("#", 4<<20), 1, "larger than 4 MiB"},
		{"#!/bin/sh\n\n#SBATCH -J a b\n", 255, "Invalid directive found in batch script: b\nsbatch: error: in standard input, line 3\n"},
		{"#!/bin/sh\n#SBATCH -J \"open\n", 1, "Unmatched `\"`"},
		{"#!/bin/sh\n#SBATCH --bogus\n", 255, "line 2"},
		{"#!/bin/sh\n#SBATCH -t bad\n", 255, "line 2"},
		{"#!/bin/sh\n#SBATCH \u2013J a\n", 255, "U+2013"},
		{"#!/bin/sh\n#SBATCH -J caf\xe9\n", 255, "not UTF-8"},
		{"#!/bin/sh\n#PBS -l bogus=1\n", 255, "--ignore-pbs"},
	} {
		f.refuses(t, "sbatch -t3", c.script, c.status, c.words)
	}
}

func TestSbatchConvertsScriptsFromWindows(t *testing.T) {
	f := serve(t, &fake{})
	request, got := f.submit(t, "sbatch", "\uFEFF#!/bin/sh\r\n#SBATCH -J a\r\ntrue\r\n")
	if string(request.GetScript()) != "#!/bin/sh\n#SBATCH -J a\ntrue\n" || request.GetSpec().GetName() != "a" ||
		!strings.Contains(got.stderr, "byte order mark") || !strings.Contains(got.stderr, "CRLF") {
		t.Errorf("script %q; said %q", request.GetScript(), got.stderr)
	}
}

func TestDirectivesReadTheSameHoweverTheyWereTyped(t *testing.T) {
	f := serve(t, &fake{})
	const clean = "#!/bin/sh\n#PBS -A Umeå\n#SBATCH -n 2 -J voilà\n"
	for name, script := range map[string]string{
		"clean":           clean,
		"tabs":            strings.ReplaceAll(clean, " ", "\t"),
		"blank lines":     strings.ReplaceAll(clean, "\n", " \n\t\n\n"),
		"no last newline": strings.TrimSpace(clean),
		"Latin-1 comment": strings.ReplaceAll(clean, "\n#", "\n# caf\xe9\n#"),
		"mixed line ends": strings.ReplaceAll(clean, "å\n", "å\r\n"),
	} {
		request, _ := f.submit(t, "sbatch", script)
		compareSpec(t, name, request.GetSpec(), `name:"voilà" account:"Umeå" resources{tasks:2}`)
	}
}

func TestSbatchPrecedence(t *testing.T) {
	f := serve(t, &fake{})
	for line, want := range map[string]string{
		"sbatch": `name:"script" resources{memory_per_node_mb:100}`,
		"SBATCH_JOB_NAME=env SBATCH_MEM_PER_NODE=200 sbatch":       `name:"env" resources{memory_per_node_mb:200}`,
		"SBATCH_JOB_NAME=env SBATCH_MEM_PER_CPU=50 sbatch -J line": `name:"line" resources{memory_per_node_mb:100}`,
		"SBATCH_JOB_NAME= SBATCH_MEM_PER_NODE=200 sbatch --mem=3":  `name:"" resources{memory_per_node_mb:3}`,
	} {
		request, _ := f.submit(t, line, "#!/bin/sh\n#SBATCH -J script --mem=100\n")
		compareSpec(t, line, request.GetSpec(), want)
	}
}

func TestATokenNeverReachesAJob(t *testing.T) {
	f := serve(t, &fake{})
	request, _ := f.submit(t, "QUORATE_TOKEN= QUORATE_ADDRESSES=a QUORATE_CA=b sbatch", "#!/bin/sh\n")
	if got := string(bytes.Join(request.GetEnvironment(), []byte(" "))); got != "QUORATE_SOCKET="+f.socket {
		t.Errorf("the job gets %s", got)
	}
}

func TestSbatchEnvironment(t *testing.T) {
	f := serve(t, &fake{})
	const environment = "A=1 B=2 SLURM_FOO=3 SLURM_JOB_ID=4 SLURM_NTASKS=5 PMI_FD=6 SLURM_EXPORT_ENV=NONE SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=0 "
	for export, want := range map[string]string{
		"ALL":            "A=1 B=2 SLURM_FOO=3 QUORATE_SOCKET=",
		"NONE":           "SLURM_FOO=3 QUORATE_SOCKET= SLURM_EXPORT_ENV=NONE",
		"ALL,B=9":        "A=1 B=9 SLURM_FOO=3 QUORATE_SOCKET= SLURM_EXPORT_ENV=ALL,B=9",
		`A,Z,C="x,y",D=`: `SLURM_FOO=3 QUORATE_SOCKET= A=1 C=x,y D= SLURM_EXPORT_ENV=A,Z,C="x,y",D=`,
	} {
		request, _ := f.submit(t, environment+"sbatch --export="+export, "#!/bin/sh\n")
		if got := strings.Replace(string(bytes.Join(request.GetEnvironment(), []byte(" "))), f.socket, "", 1); got != want {
			t.Errorf("--export=%s: got %s; want %s", export, got, want)
		}
	}
}
