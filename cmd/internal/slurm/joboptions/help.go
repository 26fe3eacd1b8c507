package joboptions

import "github.com/quorate/quorate/cmd/internal/getopt"

// withValueHelp has an option whose values are a language of their own answer to the value "help".
func withValueHelp(option getopt.Option) getopt.Option {
	switch option.Long[0] {
	case "mem-bind":
		return option.WithValueHelp(memoryBindingHelp)
	case "gpu-bind", "tres-bind":
		return option.WithValueHelp(gpuBindingHelp)
	case "hint":
		return option.WithValueHelp(hintHelp)
	case "distribution":
		return option.WithValueHelp(distributionHelp)
	case "gres":
		return option.WithValueHelp(gresHelp)
	}
	return option
}

const memoryBindingHelp = `Memory bind options:
  none           leave it to the kernel; the default
  local          the NUMA nodes of the task's CPUs
  rank           the step's NUMA nodes in turn
  map_mem:LIST   a NUMA node for each task on a node, such as 0,1 or 0*2,1*2
  mask_mem:LIST  a mask of NUMA nodes for each, such as 0x1,0x2
  prefer         use other NUMA nodes when the first is full
  verbose        report each task's binding; quiet does not
`

const gpuBindingHelp = `GPU bind options:
  none           each task sees all of its step's GPUs
  closest        those near its CPUs
  map_gpu:LIST   a GPU for each task on a node, such as 0,1 or 0*2,1*2
  mask_gpu:LIST  a mask of GPUs for each, such as 0x3,0xc
  per_task:N     N of its own
  single:N       one, which N tasks share
  verbose        report each task's binding
`

const hintHelp = `Application hint options:
  compute_bound  use one thread of each core
  memory_bound   the same, and spread the cores over the sockets
  nomultithread  use one thread of each core
  multithread    use every thread
`

const distributionHelp = `Distribution options, as NODES[:SOCKETS[:CORES]][,Pack|NoPack], where * is the default:
  block      neighbouring ranks share a node, a socket or a core
  cyclic     ranks go to them in turn
  fcyclic    for sockets and cores: the CPUs of each task come from them in turn
  plane=N    for nodes: ranks go to them in turn, N at a time
  arbitrary  for nodes: in the order of --nodelist or SLURM_HOSTFILE
  Pack       fill each node before the next; NoPack spreads the tasks evenly
`

const gresHelp = `Valid gres options are:
  gpu[[:TYPE]:COUNT]
  shard[[:TYPE]:COUNT]
  NAME[[:TYPE]:COUNT]  any other that the nodes have; sinfo -o %G lists them
  none
`
