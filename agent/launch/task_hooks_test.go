package launch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
)

func TestAnEpilogDoesNotHoldAJobThatIsBeingEnded(t *testing.T) {
	for _, test := range []struct{ stopAt, killWait, want time.Duration }{
		{time.Hour, 30 * time.Second, 5 * time.Minute},
		{time.Minute, 30 * time.Second, 90 * time.Second},
		{0, 0, userEpilogTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			halted, halt := context.WithTimeout(t.Context(), test.stopAt)
			defer halt()
			attempt := &Attempt{Aborted: t.Context(), Halted: halted, Plan: &wire.Plan{KillWait: durationpb.New(test.killWait)}}
			begun := time.Now()
			ctx, cancel := attempt.epilogContext(5 * time.Minute)
			defer cancel()
			<-ctx.Done()
			if got := time.Since(begun); got != test.want {
				t.Errorf("%+v: it %v at %v", test, context.Cause(ctx), got)
			}
		})
	}
}
