package variables

import "github.com/quorate/quorate/rpc/containerspec"

// The tables of this file hold in every dialect.

var commonSite = table{
	{"PATH", fixed("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")},
	{"QUORATE_SOCKET", socket},
}

var commonDefaults = table{
	{"TMPDIR", fixed("/tmp")},
	{"QUORATE_SOCKET", socket},
	// CUDA would otherwise number the fastest GPU first.
	{"CUDA_DEVICE_ORDER", func(s *Subject) value { return text("PCI_BUS_ID").onlyIf(s.usesCUDA()) }},
}

var commonJob = table{
	{"QUORATE_FIRST_NODE", firstNode},
	{containerspec.JobVariable, func(s *Subject) value {
		return text("1").onlyIf(containerspec.Wanted(s.Launch.GetSpec().GetContainer()))
	}},
}

func socket(s *Subject) value { return nonEmpty(s.Socket) }

// firstNode gives NAME=ADDRESS, by which srun reaches the job without a controller.
func firstNode(s *Subject) value {
	addresses := s.Launch.GetAddresses()
	if len(addresses) == 0 {
		return value{}
	}
	return text(s.Node + "=" + addresses[0])
}
