package api

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
)

// mostCallCounts bounds the keys of a callCounts. The calls of further ones are not counted.
const mostCallCounts = 1000

// callCounts counts calls by method or by user. The zero value is empty and ready for use.
type callCounts[K comparable] map[K]*callCount

type callCount struct {
	name  string
	calls uint64
	took  time.Duration
}

func (c *callCounts[K]) add(key K, name string, took time.Duration) {
	if *c == nil {
		*c = callCounts[K]{}
	}
	count := (*c)[key]
	if count == nil {
		if len(*c) == mostCallCounts {
			return
		}
		count = new(callCount)
		(*c)[key] = count
	}
	count.name, count.calls, count.took = name, count.calls+1, count.took+took
}

// list returns the counts, the highest first.
func (c *callCounts[K]) list(id func(K) uint32) (list []*rpc.CallCount) {
	for key, count := range *c {
		list = append(list, &rpc.CallCount{Name: count.name, Id: id(key), Count: count.calls, TotalTime: durationpb.New(count.took)})
	}
	slices.SortFunc(list, func(a, b *rpc.CallCount) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Id, b.Id)) })
	return list
}

// methodNumber gives the methods of each service of the public API a thousand numbers, and any other method zero.
func methodNumber(fullName string) uint32 {
	for i, service := range []*grpc.ServiceDesc{
		&rpc.JobService_ServiceDesc, &rpc.ClusterService_ServiceDesc, &rpc.AccountingService_ServiceDesc,
		&rpc.EventService_ServiceDesc, &rpc.TokenService_ServiceDesc, &rpc.AdminService_ServiceDesc,
	} {
		for j, method := range service.Methods {
			if fullName == "/"+service.ServiceName+"/"+method.MethodName {
				return uint32(1000*(i+1) + j + 1)
			}
		}
	}
	return 0
}
