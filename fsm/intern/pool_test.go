package intern

import (
	"errors"
	"runtime"
	"testing"
	"time"
)

type word struct{ text string }

func decodeWord(encoded string) (*word, error) {
	if encoded == "" {
		return nil, errors.New("no word")
	}
	return &word{encoded}, nil
}

func TestEqualValuesAreSharedUntilNobodyUsesThem(t *testing.T) {
	var pool Pool[word]
	get := func(text string) *word {
		value, err := pool.Get([]byte(text), decodeWord)
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	kept := get("kept")
	if get("dropped").text != "dropped" {
		t.Error("another encoding gave the same value")
	}
	if _, err := pool.Get(nil, decodeWord); err == nil {
		t.Error("an encoding that cannot be decoded gave a value")
	}
	for deadline := time.Now().Add(time.Minute); ; {
		runtime.GC()
		if _, held := pool.values.Load("dropped"); !held {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("the pool still holds a value that nobody uses")
		}
	}
	if get("kept") != kept {
		t.Error("a value that is in use was decoded again")
	}
}
