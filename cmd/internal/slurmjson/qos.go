package slurmjson

import (
	"slices"
	"time"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// QOSResponse lists qualities of service.
type QOSResponse struct {
	QOS []QOS `json:"qos"`
	Envelope
}

// QOS is a quality of service.
type QOS struct {
	Description string    `json:"description"`
	Flags       []string  `json:"flags"`
	ID          int32     `json:"id"`
	Limits      QOSLimits `json:"limits"`
	Name        string    `json:"name"`
	Preempt     struct {
		List       []string `json:"list"`
		Mode       []string `json:"mode"`
		ExemptTime Number   `json:"exempt_time"` // in seconds
	} `json:"preempt"`
	Priority       Number `json:"priority"`
	UsageFactor    Float  `json:"usage_factor"`
	UsageThreshold Float  `json:"usage_threshold"`
}

// QOSLimits is the limits of a quality of service. The comments give their names in sacctmgr.
type QOSLimits struct {
	GraceTime int32 `json:"grace_time"`
	Max       struct {
		ActiveJobs struct {
			Accruing Number `json:"accruing"`
			Count    Number `json:"count"` // GrpJobs
		} `json:"active_jobs"`
		Jobs struct {
			Count      Number `json:"count"` // GrpSubmit
			ActiveJobs struct {
				Per PerAccountAndUser `json:"per"` // MaxJobs
			} `json:"active_jobs"`
			Per PerAccountAndUser `json:"per"` // MaxSubmit
		} `json:"jobs"`
		Tres      QOSTres `json:"tres"`
		WallClock struct {
			Per struct {
				QOS Number `json:"qos"`
				Job Number `json:"job"` // MaxWall
			} `json:"per"`
		} `json:"wall_clock"`
		Accruing struct {
			Per PerAccountAndUser `json:"per"`
		} `json:"accruing"`
	} `json:"max"`
	Factor Float `json:"factor"`
	Min    struct {
		PriorityThreshold Number `json:"priority_threshold"`
		Tres              struct {
			Per TresPerJob `json:"per"` // MinTRES
		} `json:"tres"`
	} `json:"min"`
}

// QOSTres is the limits of a quality of service on trackable resources.
type QOSTres struct {
	Total   []Tres `json:"total"` // GrpTRES
	Minutes struct {
		Total []Tres `json:"total"` // GrpTRESMins
		Per   struct {
			QOS     []Tres `json:"qos"`     // GrpTRESRunMins
			Job     []Tres `json:"job"`     // MaxTRESMins
			Account []Tres `json:"account"` // MaxTRESRunMinsPA
			User    []Tres `json:"user"`    // MaxTRESRunMinsPU
		} `json:"per"`
	} `json:"minutes"`
	Per struct {
		Account []Tres `json:"account"`
		Job     []Tres `json:"job"`
		Node    []Tres `json:"node"`
		User    []Tres `json:"user"`
	} `json:"per"`
}

// PerAccountAndUser is a limit for each account and one for each user.
type PerAccountAndUser struct {
	Account Number `json:"account"`
	User    Number `json:"user"`
}

// TresPerJob is a limit on each job's trackable resources.
type TresPerJob struct {
	Job []Tres `json:"job"`
}

// QOS returns some qualities of service.
func (e *Encoder) QOS(ids TresIDs, all []*rpc.Qos) *QOSResponse {
	return &QOSResponse{Envelope: e.Envelope, QOS: view.Each(all, func(from *rpc.Qos) QOS {
		q := QOS{
			Description: from.GetDescription(), ID: qosID(from.GetName()), Limits: qosLimits(ids, from), Name: from.GetName(),
			Priority: Set(from.GetPriority()), UsageFactor: setFloat(1), UsageThreshold: Float{Infinite: true},
		}
		if from.UsageFactorThousandths != nil {
			q.UsageFactor = setFloat(float64(from.GetUsageFactorThousandths()) / 1000)
		}
		q.Preempt.List, q.Preempt.Mode, q.Preempt.ExemptTime = from.GetPreempt(), []string{"DISABLED"}, Infinite()
		switch from.GetPreemptMode() {
		case rpc.PreemptMode_PREEMPT_MODE_REQUEUE:
			q.Preempt.Mode = []string{"REQUEUE"}
		case rpc.PreemptMode_PREEMPT_MODE_CANCEL:
			q.Preempt.Mode = []string{"CANCEL"}
		}
		if exempt := from.GetPreemptExemptTime(); exempt != nil {
			q.Preempt.ExemptTime = Set(exempt.AsDuration() / time.Second)
		}
		if from.GetOverPartitionQos() {
			q.Flags = append(q.Flags, "OVERRIDE_PARTITION_QOS")
		}
		if slices.ContainsFunc(e.Config.GetPartitions(), func(p *rpc.PartitionConfig) bool { return p.GetQos() == q.Name }) {
			q.Flags = append(q.Flags, "PARTITION_QOS")
		}
		if from.GetNoDecay() {
			q.Flags = append(q.Flags, "NO_DECAY")
		}
		return q
	})}
}

func qosLimits(ids TresIDs, from *rpc.Qos) (limits QOSLimits) {
	group, account, user := orNoQuota(from.GetGroup()), orNoQuota(from.GetPerAccount()), orNoQuota(from.GetPerUser())
	most, job := &limits.Max, from.GetPerJob()
	most.ActiveJobs.Count, most.Jobs.Count = limitOf(group.RunningJobs), limitOf(group.SubmittedJobs)
	most.Jobs.ActiveJobs.Per = PerAccountAndUser{limitOf(account.RunningJobs), limitOf(user.RunningJobs)}
	most.Jobs.Per = PerAccountAndUser{limitOf(account.SubmittedJobs), limitOf(user.SubmittedJobs)}
	most.WallClock.Per.Job = Minutes(job.GetWallTime().AsDuration())

	tres := &most.Tres
	tres.Total, tres.Per.Account, tres.Per.User = ids.ofQuota(group), ids.ofQuota(account), ids.ofQuota(user)
	tres.Per.Job, tres.Per.Node = ids.ofCap(job), ids.List(job.GetPerNode())
	tres.Minutes.Total, tres.Minutes.Per.Job = ids.List(group.Minutes), ids.List(job.GetMinutes())
	tres.Minutes.Per.QOS, tres.Minutes.Per.Account, tres.Minutes.Per.User = ids.List(group.RunningMinutes), ids.List(account.RunningMinutes), ids.List(user.RunningMinutes)
	limits.Min.Tres.Per.Job = ids.List(from.GetLeastPerJob())

	// Quorate has none of these limits.
	most.ActiveJobs.Accruing, most.WallClock.Per.QOS, limits.Min.PriorityThreshold = Infinite(), Infinite(), Infinite()
	most.Accruing.Per, limits.Factor = PerAccountAndUser{Infinite(), Infinite()}, Float{Infinite: true}
	return limits
}
