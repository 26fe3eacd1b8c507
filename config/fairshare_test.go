package config

import (
	"strings"
	"testing"
)

func TestFairshareFaults(t *testing.T) {
	for document, want := range map[string]string{
		"fairshare: [{name: physics}]\npartitions: [{name: p, fairshare: physic}]": `line 2: fairshare: there is no tree "physic"; did you mean physics?`,
		"fairshare: [{name: a, entity: group/usr}]":                                `line 1: entity: a level cannot be "usr"; did you mean user?`,
		"fairshare: [{name: a, entity: User/user}]":                                "line 1: entity: user is there twice",
		"fairshare: [{name: a, entity: user, shares: [{path: a/b}]}]":              `line 1: path: "a/b" has more names than user has levels`,
		"fairshare: [{name: a, half_life: 0}]":                                     "line 1: half_life: 0s is too short",
		"partitions: [{name: p, billing: {gpu: NaN}}]":                             `line 1: gpu: "NaN" is not a number`,
	} {
		if _, err := Parse([]byte(document)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %v, not %q", document, err, want)
		}
	}
}
