package sched

import (
	"slices"
	"testing"

	"github.com/quorate/quorate/rpc/testseed"
)

func TestSortOffersAgreesWithComparing(t *testing.T) {
	random := testseed.Rand(t)
	for trial := range 200 {
		offers, mask := make([]offer, random.IntN(700)), random.Uint64()&random.Uint64()&random.Uint64()>>random.IntN(64)
		for i := range offers {
			offers[i] = offer{key: random.Uint64() & (mask | keyOptional), node: int32(100 * i), offerSize: offerSize{tasks: random.Int32()}}
		}
		if trial%2 == 0 {
			random.Shuffle(len(offers), func(i, j int) { offers[i], offers[j] = offers[j], offers[i] })
		}
		want := slices.SortedFunc(slices.Values(offers), compareOffers)
		sortOffers(offers)
		if !slices.Equal(offers, want) {
			t.Fatalf("trial %d: %d offers with keys in %x are out of order", trial, len(offers), mask)
		}
	}
}
