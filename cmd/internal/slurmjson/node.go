package slurmjson

import (
	"math"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// NodesResponse lists nodes.
type NodesResponse struct {
	Nodes      List[Node] `json:"nodes"`
	LastUpdate Number     `json:"last_update"`
	Envelope
}

// Node is a compute node.
type Node struct {
	Name                 string   `json:"name"`
	Hostname             string   `json:"hostname"`
	Address              string   `json:"address"`
	Port                 int      `json:"port"`
	State                []string `json:"state"`
	NextStateAfterReboot []string `json:"next_state_after_reboot"`
	Reason               string   `json:"reason"`
	ReasonChangedAt      Number   `json:"reason_changed_at"`
	ReasonSetByUser      string   `json:"reason_set_by_user"`
	Reservation          string   `json:"reservation"`
	Partitions           []string `json:"partitions"`
	Features             []string `json:"features"`
	ActiveFeatures       []string `json:"active_features"`
	Weight               uint32   `json:"weight"`
	CPUs                 uint32   `json:"cpus"`
	EffectiveCPUs        uint32   `json:"effective_cpus"`
	AllocCPUs            uint32   `json:"alloc_cpus"`
	AllocIdleCPUs        uint32   `json:"alloc_idle_cpus"`
	CPULoad              uint64   `json:"cpu_load"` // in hundredths
	Boards               uint32   `json:"boards"`
	Sockets              uint32   `json:"sockets"`
	Cores                uint32   `json:"cores"`
	Threads              uint32   `json:"threads"`
	SpecializedCores     uint32   `json:"specialized_cores"`
	RealMemory           uint64   `json:"real_memory"`
	AllocMemory          uint64   `json:"alloc_memory"`
	FreeMem              Number   `json:"free_mem"`
	SpecializedMemory    uint64   `json:"specialized_memory"`
	TemporaryDisk        uint64   `json:"temporary_disk"`
	Gres                 string   `json:"gres"`
	GresUsed             string   `json:"gres_used"`
	Tres                 string   `json:"tres"`
	TresUsed             string   `json:"tres_used"`
	Architecture         string   `json:"architecture"`
	OperatingSystem      string   `json:"operating_system"`
	Version              string   `json:"version"`
	BootTime             Number   `json:"boot_time"`
	SlurmdStartTime      Number   `json:"slurmd_start_time"`
	LastBusy             Number   `json:"last_busy"`
	Comment              string   `json:"comment"`
	Extra                string   `json:"extra"`
	InstanceID           string   `json:"instance_id"`
	InstanceType         string   `json:"instance_type"`

	NodeUnsupported
}

// NodeUnsupported is the keys of what Quorate does not have or does not record. They are the same in every node.
type NodeUnsupported struct {
	BurstbufferNetworkAddress string   `json:"burstbuffer_network_address"`
	CertFlags                 []string `json:"cert_flags" since:"43"`
	ClusterName               string   `json:"cluster_name"` // set only in a federation
	CPUBinding                uint32   `json:"cpu_binding"`
	Energy                    struct {
		AverageWatts           uint32 `json:"average_watts"`
		BaseConsumedEnergy     uint64 `json:"base_consumed_energy"`
		ConsumedEnergy         uint64 `json:"consumed_energy"`
		CurrentWatts           Number `json:"current_watts"`
		PreviousConsumedEnergy uint64 `json:"previous_consumed_energy"`
		LastCollected          int64  `json:"last_collected"`
	} `json:"energy"`
	ExternalSensors    struct{} `json:"external_sensors"`
	GPUSpec            string   `json:"gpu_spec"`
	GresDrained        string   `json:"gres_drained"`
	MCSLabel           string   `json:"mcs_label"`
	Owner              string   `json:"owner"`
	Power              struct{} `json:"power"`
	ResCoresPerGPU     uint32   `json:"res_cores_per_gpu"`
	ResumeAfter        Number   `json:"resume_after"`
	SpecializedCPUs    string   `json:"specialized_cpus"`
	TLSCertLastRenewal Number   `json:"tls_cert_last_renewal" since:"43"`
	Topology           string   `json:"topology" since:"43"`
	TresWeighted       float64  `json:"tres_weighted"`
}

// Nodes returns the answer that lists some nodes.
func (e *Encoder) Nodes(nodes []view.Node) *NodesResponse {
	return &NodesResponse{Nodes: ListOf(nodes, e.node), LastUpdate: e.now(), Envelope: e.Envelope}
}

func (e *Encoder) node(n view.Node) Node {
	h, agent := n.GetHardware(), n.GetAgent()
	notes := n.GetNotes()
	node := Node{
		Name: n.GetName(), Hostname: n.GetName(), Address: n.Host(), Port: port(n),
		State: n.States(), NextStateAfterReboot: []string{nextState(n.GetReboot())},
		Reason: n.Mark().GetReason(), ReasonChangedAt: Time(n.Mark().GetTime()), ReasonSetByUser: markedBy(n), Reservation: n.GetReservation(),
		Partitions: n.GetPartitions(), Features: n.GetFeatures(), ActiveFeatures: n.GetFeatures(), Weight: n.GetWeight(),
		CPUs: n.TotalCPUs(), EffectiveCPUs: h.GetCpus(), AllocCPUs: n.GetAllocatedCpus(),
		AllocIdleCPUs: h.GetCpus() - min(n.GetAllocatedCpus(), h.GetCpus()), CPULoad: cpuLoad(n), Boards: 1, SpecializedCores: h.GetReservedCores(),
		RealMemory: h.GetMemoryMb() + h.GetReservedMemoryMb(), AllocMemory: n.GetAllocatedMemoryMb(),
		SpecializedMemory: h.GetReservedMemoryMb(), TemporaryDisk: h.GetTmpDiskMb(),
		Gres: orEmpty(n.Gres()), GresUsed: orEmpty(n.GresUsed()), Tres: n.TRES(e.Style, e.Config), TresUsed: n.AllocatedTRES(e.Style),
		Architecture: agent.GetArchitecture(), OperatingSystem: agent.GetOs(), Version: agent.GetVersion(),
		BootTime: Time(agent.GetBootTime()), SlurmdStartTime: Time(agent.GetStartTime()), LastBusy: Time(n.GetLastBusyTime()),
		Comment: notes.GetComment(), Extra: notes.GetExtra(), InstanceID: notes.GetInstanceId(), InstanceType: notes.GetInstanceType(),
		NodeUnsupported: NodeUnsupported{GresDrained: "N/A", ResumeAfter: Set(0), TLSCertLastRenewal: Set(0)},
	}
	node.Sockets, node.Cores, node.Threads = n.Layout()
	node.Energy.CurrentWatts = Set(0)
	if n.GetLoad() != nil {
		node.FreeMem = Set(n.GetLoad().GetFreeMemoryMb())
	}
	return node
}

// port is zero if the node has never joined, or its address is private.
func port(n view.Node) int {
	_, number := splitAddress(n.GetAgent().GetAddress())
	return number
}

func cpuLoad(n view.Node) uint64 { return uint64(math.Round(100 * n.GetLoad().GetCpuLoad())) }

func markedBy(n view.Node) string {
	if n.Mark() == nil {
		return ""
	}
	return n.Actor()
}

func nextState(reboot *rpc.Reboot) string {
	switch reboot.GetNextState() {
	case rpc.RebootNextState_REBOOT_NEXT_STATE_RESUME:
		return "RESUME"
	case rpc.RebootNextState_REBOOT_NEXT_STATE_DOWN:
		return "DOWN"
	default:
		return "INVALID"
	}
}
