package slurmjson

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/view"
)

// Number is a whole number that may be unset or infinite. Its zero value is unset.
type Number struct {
	Set      bool   `json:"set"`
	Infinite bool   `json:"infinite"`
	Number   uint64 `json:"number"`
}

// Float is the same for a number with a fraction.
type Float struct {
	Set      bool    `json:"set"`
	Infinite bool    `json:"infinite"`
	Number   float64 `json:"number"`
}

type whole interface {
	~int | ~int64 | ~uint32 | ~uint64
}

// Set returns a number that is set, even if it is zero.
func Set[N whole](n N) Number { return Number{Set: true, Number: uint64(max(n, 0))} }

// Infinite returns the number that stands for no limit.
func Infinite() Number { return Number{Infinite: true} }

// OrUnset returns a number that is unset if n is zero.
func OrUnset[N whole](n N) Number {
	if n == 0 {
		return Number{}
	}
	return Set(n)
}

// OrInfinite returns a number that is infinite if n is zero.
func OrInfinite[N whole](n N) Number {
	if n == 0 {
		return Infinite()
	}
	return Set(n)
}

// Time returns a time in Unix seconds. As in Slurm, one that is not known is set, and zero.
func Time(t *timestamppb.Timestamp) Number { return Set(t.GetSeconds()) }

// Minutes returns a time limit, rounded up. Both zero and view.Unlimited are infinite.
func Minutes(limit time.Duration) Number {
	if limit == view.Unlimited {
		return Infinite()
	}
	return OrInfinite((limit + time.Minute - 1) / time.Minute)
}

// UnmarshalJSON takes the object, a plain number, a number in a string, null, or the word infinite or unlimited. An object that
// has a number and does not say whether it is set counts as set.
func (n *Number) UnmarshalJSON(text []byte) error {
	if text[0] == '{' {
		return n.unmarshalObject(text)
	}
	word := strings.ToLower(strings.Trim(string(text), `"`))
	switch word {
	case "null", "":
		*n = Number{}
		return nil
	case "infinite", "infinity", "unlimited":
		*n = Infinite()
		return nil
	}
	number, err := strconv.ParseUint(strings.TrimSuffix(word, ".0"), 10, 64)
	if err != nil {
		return fmt.Errorf("%.40s is not a whole number of 0 or more", text)
	}
	*n = Set(number)
	return nil
}

func (n *Number) unmarshalObject(text []byte) error {
	var object struct {
		Set      *bool   `json:"set"`
		Infinite bool    `json:"infinite"`
		Number   *uint64 `json:"number"`
	}
	if err := json.Unmarshal(text, &object); err != nil {
		return fmt.Errorf("%.80s is not an object of set, infinite and a whole number of 0 or more", text)
	}
	switch {
	case object.Infinite:
		*n = Infinite()
	case object.Set != nil && !*object.Set, object.Set == nil && object.Number == nil:
		*n = Number{}
	case object.Number == nil:
		*n = Set(0)
	default:
		*n = Set(*object.Number)
	}
	return nil
}
