package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
)

// A field is one key of an object in a request's body.
type field struct {
	key  string
	kind kind
	// set turns the field's value into settings. It is nil if the value is read from form.values instead.
	set setter
	// takesZero says that 0, false or empty text is a value. Otherwise it is the same as leaving the key out.
	takesZero bool
	// bits16 marks a number that has 16 bits in Slurm, and so another value for unset.
	bits16 bool
	// members are the fields of an object, or of each object of a list, and name names their schema.
	members []field
	name    string
}

type setter func(*form, value) error

// kind is the type of a field. As in Slurm, a value may also be written as another type that it converts from.
type kind int

const (
	text kind = iota
	integer
	boolean
	number   // set, infinite and number, or a plain number
	moment   // Unix seconds as a number, or a time as the commands take it
	unixTime // the same, though the schema has a plain number
	list     // of texts, or one text with commas
	texts    // of texts that may hold commas
	object
	objects
	anything // is never read
)

// A value is what a field is given.
type value struct {
	text     string // a list has commas, a boolean is true or false, and a moment is as the commands take it
	items    []string
	count    int64 // of an integer or a number
	infinite bool
	raw      json.RawMessage
}

// A form is an object that has been read.
type form struct {
	call *call
	// path is the object's place in the body, with a dot unless it is the body itself.
	path     string
	values   map[string]value // of the fields that are set
	settings []setting
	current  string // the field whose setter runs
}

// A setting is an option or a key of a command, and the field that it comes from.
type setting struct{ field, name, value string }

func (f *form) add(name, value string) {
	f.settings = append(f.settings, setting{f.path + f.current, name, value})
}

// arguments returns the settings as scontrol takes them.
func (f *form) arguments() []string {
	arguments := make([]string, len(f.settings))
	for i, s := range f.settings {
		arguments[i] = s.name + "=" + s.value
	}
	return arguments
}

// readForm reads the request's body as an object.
func (c *call) readForm(fields []field) (*form, error) {
	body, err := c.readBody()
	if err != nil {
		return nil, err
	}
	return c.parseForm(body, "", fields)
}

// parseForm reads an object, and runs the setters of its fields in the order of the table.
func (c *call) parseForm(raw json.RawMessage, place string, fields []field) (*form, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(raw, &members) != nil || members == nil {
		return nil, malformed.because("%s must be an object", cmp.Or(place, "the body"))
	}
	f := &form{call: c, path: strings.TrimPrefix(place+".", "."), values: map[string]value{}}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		i := slices.IndexFunc(fields, func(known field) bool { return known.key == key })
		if i < 0 {
			c.warn("Ignoring unknown field %.80q in %s", key, cmp.Or(place, "the body"))
			continue
		}
		v, isSet, err := fields[i].parse(members[key])
		if err != nil {
			return nil, malformed.because("%s%s: %v", f.path, key, err)
		}
		if isSet {
			f.values[key] = v
		}
	}
	for _, known := range fields {
		v, isSet := f.values[known.key]
		if !isSet || known.set == nil {
			continue
		}
		f.current = known.key
		if err := known.set(f, v); err != nil {
			return nil, inField(f.path+known.key, err)
		}
	}
	return f, nil
}

// inField names the field, or the job, in which an error arose.
func inField(field string, err error) error {
	f := failureOf(err)
	return f.because("%s: %s", field, f.description)
}

// Slurm's clients write these for a value that is not set.
const noValue16, noValue32 = math.MaxUint16 - 1, math.MaxUint32 - 1

func (f field) parse(raw json.RawMessage) (v value, isSet bool, err error) {
	if string(raw) == "null" {
		return v, false, nil
	}
	var isZero bool
	switch f.kind {
	case text:
		v.text, err = parseText(raw)
		isZero = v.text == ""
	case boolean:
		v.text, err = parseBoolean(raw)
		isZero = v.text == "false"
	case integer:
		return f.parseInteger(raw)
	case number, moment, unixTime:
		return f.parseNumber(raw)
	case list, texts:
		v.items, err = parseList(raw, f.kind == list)
		v.text, isZero = strings.Join(v.items, ","), len(v.items) == 0
	default:
		var decoded any
		err = json.Unmarshal(raw, &decoded)
		v.raw, isZero = raw, isEmpty(decoded)
	}
	return v, !isZero || f.takesZero, err
}

func parseText(raw json.RawMessage) (s string, err error) {
	var digits json.Number
	if json.Unmarshal(raw, &s) == nil {
		return s, nil
	}
	if json.Unmarshal(raw, &digits) == nil {
		return digits.String(), nil
	}
	return "", fmt.Errorf("%.40s is not a string", raw)
}

func parseBoolean(raw json.RawMessage) (string, error) {
	switch strings.ToLower(strings.Trim(string(raw), `"`)) {
	case "true", "yes", "1":
		return "true", nil
	case "false", "no", "0":
		return "false", nil
	}
	return "", fmt.Errorf("%.40s is neither true nor false", raw)
}

func (f field) parseInteger(raw json.RawMessage) (value, bool, error) {
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.Trim(string(raw), `"`), ".0"), 10, 64)
	if err != nil {
		return value{}, false, fmt.Errorf("%.40s is not a whole number", raw)
	}
	unset := n == noValue32 || n == noValue16 && f.bits16 || n == 0 && !f.takesZero
	return value{text: strconv.FormatInt(n, 10), count: n}, !unset, nil
}

func (f field) parseNumber(raw json.RawMessage) (value, bool, error) {
	var n slurmjson.Number
	err := json.Unmarshal(raw, &n)
	switch {
	case err != nil && f.kind != number && raw[0] == '"':
		s, err := parseText(raw)
		return value{text: s}, true, err
	case err != nil:
		return value{}, false, err
	case n.Infinite:
		return value{text: "infinite", infinite: true}, true, nil
	case !n.Set, n.Number == noValue32, n.Number == math.MaxUint64-1, n.Number == noValue16 && f.bits16, n.Number == 0 && !f.takesZero:
		return value{}, false, nil
	case n.Number > math.MaxInt64:
		return value{}, false, fmt.Errorf("%d is too large", n.Number)
	}
	v := value{text: strconv.FormatUint(n.Number, 10), count: int64(n.Number)}
	if f.kind != number {
		v.text = "uts" + v.text
	}
	return v, true, nil
}

func parseList(raw json.RawMessage, splits bool) (items []string, err error) {
	var members []json.RawMessage
	if json.Unmarshal(raw, &members) != nil {
		members = []json.RawMessage{raw}
	}
	for _, member := range members {
		item, err := parseText(member)
		if err != nil {
			return nil, errors.New("it must be a list of strings")
		}
		if splits {
			items = append(items, strings.FieldsFunc(item, func(r rune) bool { return r == ',' })...)
		} else {
			items = append(items, item)
		}
	}
	return items, nil
}

// isEmpty reports whether decoded JSON holds nothing but nulls, zeros, falses and empty strings.
func isEmpty(decoded any) bool {
	switch v := decoded.(type) {
	case map[string]any:
		return isEmpty(slices.Collect(maps.Values(v)))
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !isEmpty(item) })
	default:
		return v == nil || v == false || v == "" || v == 0.0
	}
}

// to returns the setter that gives the value to one option or key.
func to(name string) setter {
	return func(f *form, v value) error {
		f.add(name, v.text)
		return nil
	}
}

// switches returns the setter of a boolean that stands for an option without a value.
func switches(name string) setter {
	return func(f *form, _ value) error {
		f.add(name, "")
		return nil
	}
}

func refuse(why string) setter {
	return func(*form, value) error { return notSupported.because("it is not supported: %s", why) }
}

// flags returns the setter of a list of flags. Each known flag has its setting as NAME or NAME=VALUE, or "" if it needs none.
func flags(known map[string]string) setter {
	return func(f *form, v value) error {
		for _, flag := range v.items {
			meaning, isKnown := known[strings.ToUpper(flag)]
			if !isKnown {
				return notSupported.because("%.40q is not supported: the values are %s", flag, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
			}
			if name, value, _ := strings.Cut(meaning, "="); name != "" {
				f.add(name, value)
			}
		}
		return nil
	}
}

// onlyCaller is the setter of a field that names a user.
func onlyCaller(f *form, v value) error {
	user := f.call.caller.GetUser()
	if v.text != user.GetName() && v.text != fmt.Sprint(user.GetUid()) {
		return notSupported.because("%.80q is not the token's user, and a token acts only as its own", v.text)
	}
	return nil
}
