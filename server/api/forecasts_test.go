package api

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/fsm"
)

func TestLaterPagesShareARecentForecast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache forecastCache
		first := cache.forPage(fsm.New(), "")
		if cache.forPage(fsm.New(), "5000") != first {
			t.Error("a later page gets a forecast of its own")
		}
		other := cache.forPage(fsm.New(), "")
		if other == first {
			t.Error("a first page gets the forecast of another view")
		}
		<-time.After(forecastLife + 1)
		if cache.forPage(fsm.New(), "10000") == other {
			t.Error("a later page gets an old forecast")
		}
	})
}
