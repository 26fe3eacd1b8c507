package rest

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/quorate/quorate/cmd/internal/notation"
)

// A parameter is one key of a query. Its kind is text, list, boolean or unixTime.
type parameter struct {
	name string
	kind kind
	help string
	// refusal, if it is set, says why the parameter is not supported. A boolean may still be false.
	refusal string
	// option is the option of sacct that it stands for, if any.
	option string
}

func (p parameter) check(values []string) error {
	for _, given := range values {
		on, err := true, error(nil)
		switch {
		case !utf8.ValidString(given):
			err = errors.New("it is not UTF-8")
		case p.kind == boolean:
			on, err = parseSwitch(given)
		case p.kind == unixTime && given != "":
			_, err = notation.ParsePast(asMoment(given), time.Now())
		}
		if err != nil {
			return invalidQuery.because("%s in the query: %v", p.name, err)
		}
		if on && p.refusal != "" {
			return notSupported.because("%s in the query is not supported: %s", p.name, p.refusal)
		}
	}
	return nil
}

// parseSwitch reads a boolean, which is true if it has no value.
func parseSwitch(given string) (bool, error) {
	if given == "" {
		return true, nil
	}
	word, err := parseBoolean([]byte(given))
	return word == "true", err
}

// asMoment writes Unix seconds as the commands take them, and leaves any other time as it is.
func asMoment(given string) string {
	if _, err := strconv.ParseUint(given, 10, 64); err == nil {
		return "uts" + given
	}
	return given
}

// listed returns the items of a parameter, which may be repeated and may have commas.
func (c *call) listed(name string) []string {
	return strings.FieldsFunc(strings.Join(c.query[name], ","), func(r rune) bool { return r == ',' })
}

// switchedOn reports whether any of some booleans of the route is true.
func (c *call) switchedOn(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		on, _ := parseSwitch(c.query.Get(name)) // checkRequest has checked it.
		return on && c.query.Has(name) && c.route.takes(name)
	})
}

// picks reports whether a list of the route is empty, or has one of some values in any letter case.
func (c *call) picks(name string, values ...string) bool {
	wanted := c.listed(name)
	return len(wanted) == 0 || !c.route.takes(name) || slices.ContainsFunc(wanted, func(w string) bool {
		return slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(v, w) })
	})
}

func (r route) takes(name string) bool {
	return slices.ContainsFunc(r.query, func(p parameter) bool { return p.name == name })
}
