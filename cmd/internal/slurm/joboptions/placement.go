package joboptions

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/request"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// anyJob passes an option on to a step in whatever job.
const anyJob = inExistingJob | inOwnJob

// placementRows are the options that say how a job lies on nodes, sockets, cores and GPUs.
func (p *Parser) placementRows() []row {
	o, res := &p.Options, &p.Options.Resources
	return []row{
		{
			Option: getopt.New("-m --distribution=METHOD $DISTRIBUTION", getopt.Parsed(&o.Distribution, notation.ParseDistribution),
				"how ranks go to nodes (block, cyclic, plane=N or arbitrary), then :sockets and :cores (block, cyclic or fcyclic), and ,Pack"),
			step: step{anyJob, func(s *peer.StepShape, _ *rpc.Resources) { p.distribute(s) }},
			srun: srunVariables{always: []string{"SLURM_DISTRIBUTION"}},
		},
		{
			Option: getopt.New("--hint=TYPE $HINT", unlessEmpty(getopt.Parsed(&o.Hint, request.ParseHint)),
				"nomultithread and compute_bound use one thread of each core; memory_bound also spreads over sockets; multithread uses all"),
			step: step{anyJob, func(s *peer.StepShape, r *rpc.Resources) {
				if o.Hint == request.Multithread && r.ThreadsPerCore == 0 {
					s.ThreadsPerCore = math.MaxInt32 // rather than as many as the job uses
				}
			}},
			everywhere: []string{"SLURM_HINT"},
		},
		{
			Option: p.count("--threads-per-core=N $THREADS_PER_CORE", &res.ThreadsPerCore, "use so many threads of each core, on nodes that have them"),
			update: update{"ThreadsPerCore ReqThreads", "resources.threads_per_core"},
			step: step{anyJob, func(s *peer.StepShape, r *rpc.Resources) {
				s.ThreadsPerCore = cmp.Or(r.ThreadsPerCore, s.ThreadsPerCore)
			}},
			srun: srunVariables{always: []string{"SLURM_THREADS_PER_CORE"}},
		},
		{
			Option: p.count("--ntasks-per-core=N $NTASKS_PER_CORE", &res.TasksPerCore, "the most tasks on a core"),
			step:   step{anyJob, func(s *peer.StepShape, r *rpc.Resources) { s.TasksPerCore = r.TasksPerCore }},
			srun:   srunVariables{always: []string{"SLURM_NTASKS_PER_CORE"}},
		},
		{
			Option: p.count("--ntasks-per-socket=N $NTASKS_PER_SOCKET", &res.TasksPerSocket, "the most tasks on a socket"),
			step:   step{anyJob, func(s *peer.StepShape, r *rpc.Resources) { s.TasksPerSocket = r.TasksPerSocket }},
		},
		{
			Option: p.count("--sockets-per-node=N", &res.SocketsPerNode, "the fewest sockets that its nodes must have"),
			update: update{"ReqSockets", "resources.sockets_per_node"},
		},
		{
			Option: p.count("--cores-per-socket=N", &res.CoresPerSocket, "the fewest cores that their sockets must have"),
			update: update{"ReqCores", "resources.cores_per_socket"},
		},
		{Option: getopt.New("-B --extra-node-info=S[:C[:T]]", p.setNodeShape, "--sockets-per-node, --cores-per-socket and --threads-per-core at once; * is any")},
		{
			Option: getopt.New("-S --core-spec=N $CORE_SPEC", getopt.Parsed(&res.SpecializedCores, parseCoreCount), "take whole nodes, and leave so many cores of each to the system"),
			update: update{"CoreSpec", "resources.specialized_cores"},
		},
		{
			Option: getopt.New("--mem-bind=TYPE $MEM_BIND --mem_bind", unlessEmpty(p.setMemoryBinding), "bind each task's memory to NUMA nodes: "+notation.MemoryBindings),
			step:   step{anyJob, func(s *peer.StepShape, _ *rpc.Resources) { s.MemoryBinding = o.MemoryBinding }},
			srun:   srunVariables{always: []string{"SLURM_MEM_BIND"}},
		},
		{
			Option: p.count("--ntasks-per-gpu=N $NTASKS_PER_GPU", &o.TasksPerGPU, "the tasks for each GPU, which see only that one"),
			step:   step{anyJob, func(s *peer.StepShape, _ *rpc.Resources) { s.TasksPerGpu = o.TasksPerGPU }},
		},
		{
			Option: getopt.New("--gpus-per-socket=[TYPE:]N", getopt.Parsed(&o.GPUsPerSocket, notation.ParseGPUs), "GPUs near each of --sockets-per-node sockets"),
			show:   show{"TresPerSocket", func(j view.Job) string { return j.GPUs(uint64(j.Resources().GetGpusPerSocket())) }},
			step: step{inExistingJob | takesPart, func(s *peer.StepShape, r *rpc.Resources) {
				s.GpusPerNode = max(s.GpusPerNode, uint32(min(uint64(r.GpusPerSocket)*uint64(r.SocketsPerNode), math.MaxInt32)))
			}},
		},
		{
			Option: getopt.New("--gpu-bind=TYPE $GPU_BIND", unlessEmpty(p.setGPUBinding), "which GPUs each task sees: "+notation.GPUBindings),
			step:   step{anyJob, func(s *peer.StepShape, _ *rpc.Resources) { s.GpuBinding = o.GPUBinding }},
			srun:   srunVariables{always: []string{"SLURM_GPU_BIND"}},
		},
		{
			Option: getopt.New("--tres-bind=gres/gpu:TYPE $TRES_BIND", unlessEmpty(p.setTRESBinding), "the same as --gpu-bind"),
			srun:   srunVariables{always: []string{"SLURM_TRES_BIND"}},
		},
		{Option: getopt.New("--tres-per-task=LIST $TRES_PER_TASK", p.setTRESPerTask, "cpu=N and gres/gpu[:TYPE]=N, for -c and --gpus-per-task")},
		{
			Option: getopt.New("--gres-flags=LIST $GRES_FLAGS", p.setGresFlags, "enforce-binding waits for CPUs on the sockets of the job's GPUs; by default they are only preferred"),
			show: show{"GresEnforceBind", func(j view.Job) string {
				return map[bool]string{true: "Yes"}[j.Resources().GetCpusNearGpus()]
			}},
		},
		{
			Option: getopt.New("--tmp=SIZE", getopt.Parsed(&res.TmpDiskMb, units.ParseMiB), "the smallest temporary disk that its nodes may have"),
			update: update{"MinTmpDiskNode", "resources.tmp_disk_mb"},
		},
		{
			Option: getopt.New("--prefer=FEATURES", getopt.Text(&res.PreferredFeatures), "features to try first, in place of --constraint; it does without rather than wait for them"),
			update: update{"Prefer", "resources.preferred_features"},
			show:   show{"Prefer", func(j view.Job) string { return j.Resources().GetPreferredFeatures() }},
		},
		{
			Option:    getopt.New("--batch=FEATURES $BATCH", getopt.Text(&res.BatchFeatures), "run the script on a node with these of the constraint's features, if the job gets one"),
			batchOnly: true,
			show:      show{"BatchFeatures", func(j view.Job) string { return j.Resources().GetBatchFeatures() }},
		},
		{Option: getopt.New("--contiguous", getopt.Flag(&res.Contiguous), "take nodes that follow one another, in the order of their names")},
		{
			// srun has an option of its own by this name, which is for the step too.
			Option: getopt.New("-O --overcommit $OVERCOMMIT", getopt.Flag(&res.Overcommit), "hold the CPUs of only one task on each node, which all its tasks share"),
			show:   show{"Overcommit", func(j view.Job) string { return oneIf(j.Resources().GetOvercommit()) }},
		},
		{
			Option: getopt.New("--spread-segments $SPREAD_SEGMENTS", getopt.Flag(&res.SpreadSegments), "put each segment in a block of its own"),
			show:   show{"SpreadSegments", func(j view.Job) string { return oneIf(j.Resources().GetSpreadSegments()) }},
		},
		{
			Option: getopt.New("--consolidate-segments $CONSOLIDATE_SEGMENTS", getopt.Flag(&res.ConsolidateSegments), "keep all segments in the smallest group of blocks that holds them"),
			show:   show{"ConsolidateSegments", func(j view.Job) string { return oneIf(j.Resources().GetConsolidateSegments()) }},
		},
		{Option: getopt.New("--spread-job $SPREAD_JOB", getopt.Flag(&res.SpreadOverNodes), "take as many nodes as possible, with the tasks spread evenly")},
		{Option: getopt.New("--use-min-nodes $USE_MIN_NODES", getopt.Flag(&res.FewestNodes), "of a range of nodes, take as few as will do")},
	}
}

// unlessEmpty passes over an empty value, with which scripts clear a variable.
func unlessEmpty(set getopt.Setter) getopt.Setter {
	return func(value string) error {
		if value == "" {
			return nil
		}
		return set(value)
	}
}

// readPlacementVariables reads the variables that stand for no option.
func (p *Parser) readPlacementVariables() (err error) {
	o := &p.Options
	if size := p.console.Getenv("SLURM_DIST_PLANESIZE"); size != "" && o.Distribution.Nodes == notation.Plane {
		if o.DefaultPlaneSize, err = notation.ParsePlaneSize(size); err != nil {
			return fmt.Errorf("SLURM_DIST_PLANESIZE: %w", err)
		}
	}
	name := map[string]string{"sbatch": "SBATCH", "salloc": "SALLOC", "srun": "SLURM"}[p.console.Name] + "_WAIT4SWITCH"
	if wait := p.console.Getenv(name); wait != "" && o.Resources.MaxSwitches > 0 && o.Resources.SwitchWait == nil {
		if err := p.setSwitches(fmt.Sprint(o.Resources.MaxSwitches, "@", wait)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if path := p.console.Getenv("SLURM_HOSTFILE"); path != "" && o.Resources.RequiredNodes == "" && !p.IgnoreHostFile {
		if o.HostFile, err = p.console.ReadHosts(path); err != nil {
			return fmt.Errorf("SLURM_HOSTFILE: %w", err)
		}
	}
	return nil
}

func (p *Parser) distribute(s *peer.StepShape) {
	d := p.Options.Distribution
	s.Cyclic, s.PlaneSize, s.FillNodes = d.Nodes == notation.Cyclic, p.Options.PlaneSize(), d.FillNodes
	s.SocketDistribution, s.CoreDistribution = d.Sockets, d.Cores
	names, _ := p.Options.RankNodes() // Build has checked them.
	s.RankNodes = strings.Join(names, ",")
}

// setNodeShape reads SOCKETS[:CORES[:THREADS]]. Each is a least number, so the end of a range means nothing.
func (p *Parser) setNodeShape(value string) error {
	res := &p.Options.Resources
	targets, levels := []*uint32{&res.SocketsPerNode, &res.CoresPerSocket, &res.ThreadsPerCore}, strings.Split(value, ":")
	for i, level := range levels {
		least, _, _ := strings.Cut(level, "-")
		n, err := strconv.ParseUint(least, 10, 31)
		if i >= len(targets) || level != "*" && (err != nil || n == 0) {
			return fmt.Errorf("%.40q is not a shape such as 2:8:1 or 2:*:1", value)
		}
		*targets[i] = uint32(n)
	}
	return nil
}

func parseCoreCount(s string) (uint32, error) {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a number of cores", s)
	}
	return uint32(n), nil
}

func (p *Parser) setMemoryBinding(value string) (err error) {
	p.Options.MemoryBinding, err = notation.ParseMemoryBinding(value)
	p.Options.MemoryBindingText = value
	return err
}

func (p *Parser) setGPUBinding(value string) (err error) {
	p.Options.GPUBinding, err = notation.ParseGPUBinding(value)
	p.Options.GPUBindingText = value
	return err
}

func (p *Parser) setTRESBinding(value string) error {
	binding, ofGPUs := strings.CutPrefix(strings.TrimPrefix(value, "gres/"), "gpu:")
	if !ofGPUs || strings.Contains(binding, "+") {
		return fmt.Errorf("%.40q: only GPUs are bound to tasks, as in gres/gpu:closest", value)
	}
	return p.setGPUBinding(binding)
}

func (p *Parser) setTRESPerTask(value string) error {
	for item := range strings.SplitSeq(strings.ReplaceAll(value, "=", ":"), ",") {
		if cpus, ofCPUs := strings.CutPrefix(strings.ToLower(item), "cpu:"); ofCPUs {
			if err := p.SetCount("tres-per-task", &p.Options.Resources.CpusPerTask, cpus); err != nil {
				return err
			}
			continue
		}
		gres, err := notation.ParseGres(item)
		if err != nil || len(gres.Others) > 0 || !gres.GPUs.Given {
			return fmt.Errorf("%.40q: a task can ask for cpu=N and gres/gpu[:TYPE]=N; ask for anything else with --gres or --licenses", item)
		}
		p.Options.GPUsPerTask = gres.GPUs
	}
	return nil
}

func (p *Parser) setGresFlags(value string) error {
	for flag := range strings.SplitSeq(strings.ToLower(value), ",") {
		switch flag {
		case "enforce-binding", "disable-binding":
			p.Options.Resources.CpusNearGpus = flag == "enforce-binding"
		case "allow-task-sharing", "multiple-tasks-per-sharing": // Tasks can always reach all of their job's GPUs.
		case "one-task-per-sharing":
			return fmt.Errorf("%s is not supported: a job's shards are all of one GPU on each node", flag)
		default:
			return fmt.Errorf("%.40q is not one of enforce-binding, disable-binding and allow-task-sharing", flag)
		}
	}
	return nil
}
