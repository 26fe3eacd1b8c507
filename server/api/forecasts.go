package api

import (
	"sync"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/sched"
)

// forecastLife is how long readers of an unchanged state share one dry pass of the scheduler.
const forecastLife = time.Second

// forecastCache has the forecast that was last asked for.
type forecastCache struct {
	mu       sync.Mutex
	view     *fsm.State
	made     time.Time
	forecast *sched.Forecast
}

// of returns a forecast of a view. A call must ask once and keep the answer for all its rows, since a reader of
// another view replaces it here.
func (c *forecastCache) of(view *fsm.State) *sched.Forecast { return c.forPage(view, "") }

// forPage is of for a page of a listing. A later page makes do with a recent forecast of another view. A forecast
// costs a look at every group, so on a busy cluster one for each page would cost the square of the queue's length.
func (c *forecastCache) forPage(view *fsm.State, token string) *sched.Forecast {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.view != view && token == "" || time.Since(c.made) > forecastLife {
		c.view, c.made = view, time.Now()
		c.forecast = sched.NewForecast(view, c.made.UnixNano())
	}
	return c.forecast
}
