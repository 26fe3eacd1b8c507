package scontrol

import (
	"testing"
	"time"
)

func TestADurationCanBeRelative(t *testing.T) {
	for s, want := range map[setting]time.Duration{
		{value: "20"}:              20 * time.Minute,
		{value: "+20"}:             80 * time.Minute,
		{value: "20", change: '+'}: 80 * time.Minute,
		{value: "20", change: '-'}: 40 * time.Minute,
	} {
		a := amendment{duration: time.Hour}
		if err := a.setDuration(s); err != nil || a.duration != want {
			t.Errorf("%+v gives %s, not %s: %v", s, a.duration, want, err)
		}
	}
}
