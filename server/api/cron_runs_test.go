package api

import (
	"strings"
	"testing"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

func TestATableDoesNotPassToTheNextUserWithItsUID(t *testing.T) {
	tab := &fsm.Crontab{Uid: 1001, UserName: "alice"}
	if err := checkSameUser(tab, &rpc.User{Uid: 1001, Name: "alice"}); err != nil {
		t.Error(err)
	}
	err := checkSameUser(tab, &rpc.User{Uid: 1001, Name: "bob"})
	if err == nil || !strings.Contains(err.Error(), "it is now bob, and the table was set for alice") {
		t.Errorf("got %v", err)
	}
}
