package idlist

import "testing"

func TestListsComeBackInOrder(t *testing.T) {
	for text, want := range map[string]string{"": "", "7": "7", "0-3,8": "0-3,8", "9,8,0,2-3,3": "0,2-3,8-9"} {
		if ids, err := Parse(text); err != nil || Format(ids) != want {
			t.Errorf("%q gives %v, %v; want %s", text, ids, err, want)
		}
	}
	for _, text := range []string{",", "1,", "3-1", "-1", "1-2-3", "x", "0-4000000000"} {
		if ids, err := Parse(text); err == nil {
			t.Errorf("%q gives %v", text, ids)
		}
	}
}
