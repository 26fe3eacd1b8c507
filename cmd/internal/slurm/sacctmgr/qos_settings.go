package sacctmgr

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
)

var preemptModes = [...]string{
	rpc.PreemptMode_PREEMPT_MODE_UNSPECIFIED: "cluster",
	rpc.PreemptMode_PREEMPT_MODE_OFF:         "off",
	rpc.PreemptMode_PREEMPT_MODE_REQUEUE:     "requeue",
	rpc.PreemptMode_PREEMPT_MODE_CANCEL:      "cancel",
}

func getPreemptMode(q *rpc.Qos) string {
	return preemptModes[min(int(q.GetPreemptMode()), len(preemptModes)-1)]
}

func setPreemptMode(q *rpc.Qos, a assignment) error {
	i := slices.Index(preemptModes[:], strings.ToLower(a.value))
	if i < 0 {
		return errors.New("the modes are " + strings.Join(preemptModes[:], ", "))
	}
	q.PreemptMode = rpc.PreemptMode(i)
	return nil
}

func getExemptTime(q *rpc.Qos) string {
	if q.PreemptExemptTime == nil {
		return ""
	}
	return notation.Long(q.PreemptExemptTime.AsDuration())
}

func setExemptTime(q *rpc.Qos, value string) error {
	if value == "-1" {
		q.PreemptExemptTime = nil
		return nil
	}
	d, err := notation.ParseExactLimit(value)
	if err == nil && d == 0 && strings.Trim(value, "0:-") != "" {
		return errors.New("give a time; PreemptMode=off keeps its jobs from ever being preempted")
	}
	q.PreemptExemptTime = durationpb.New(d)
	return err
}

type qosFlag struct {
	name  string
	field *bool // nil for one that always holds
}

func flagsOf(q *rpc.Qos) []qosFlag {
	return []qosFlag{{"NoDecay", &q.NoDecay}, {"OverPartQOS", &q.OverPartitionQos}, {"DenyOnLimit", nil}, {"UsageFactorSafe", nil}}
}

func getFlags(q *rpc.Qos) string {
	var names []string
	for _, flag := range flagsOf(q) {
		if flag.field != nil && *flag.field {
			names = append(names, flag.name)
		}
	}
	return strings.Join(names, ",")
}

func setFlags(q *rpc.Qos, a assignment) error {
	if !a.relative() {
		q.NoDecay, q.OverPartitionQos = false, false
	}
	if a.value == "-1" {
		return nil
	}
	flags := flagsOf(q)
	for _, item := range a.items() {
		name, on := strings.TrimLeft(item, "+-"), a.sign != "-" && item[0] != '-'
		i := slices.IndexFunc(flags, func(flag qosFlag) bool { return strings.EqualFold(flag.name, name) })
		switch {
		case i < 0:
			return fmt.Errorf("flag %.40s is not supported: the flags are NoDecay and OverPartQOS, and DenyOnLimit and UsageFactorSafe always hold", name)
		case flags[i].field != nil:
			*flags[i].field = on
		case !on:
			return fmt.Errorf("%s always holds", flags[i].name)
		}
	}
	return nil
}

func getUsageFactor(q *rpc.Qos) string {
	if q.UsageFactorThousandths == nil {
		return "1.000000"
	}
	return strconv.FormatFloat(float64(*q.UsageFactorThousandths)/1000, 'f', 6, 64)
}

func setUsageFactor(q *rpc.Qos, value string) error {
	factor, err := strconv.ParseFloat(value, 64)
	switch thousandths := math.Round(factor * 1000); {
	case factor == -1 || thousandths == 1000:
		q.UsageFactorThousandths = nil
	case err == nil && (factor == 0 || thousandths >= 1 && factor <= 1000):
		q.UsageFactorThousandths = new(uint32(thousandths))
	default:
		return fmt.Errorf("%.40q is neither 0 nor a number from 0.001 to 1000", value)
	}
	return nil
}
