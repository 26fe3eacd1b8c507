package notation

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

// GPUs is the value of an option that asks for GPUs. The zero value means that the option was not given.
type GPUs struct {
	Type  string // empty for any
	Count uint32
	Given bool // true also if the option asked for zero GPUs
}

// ParseGPUs reads N, TYPE:N or TYPE.
func ParseGPUs(s string) (GPUs, error) {
	if n, err := strconv.ParseUint(s, 10, 31); err == nil {
		return GPUs{Count: uint32(n), Given: true}, nil
	}
	if strings.Contains(s, ",") {
		return GPUs{}, fmt.Errorf("%.40q: a job can use one type of GPU", s)
	}
	model, digits, counted := strings.Cut(s, ":")
	if !counted {
		digits = "1"
	}
	n, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || model == "" || model[0] == '-' || !counted && strings.Trim(model, "0123456789.") == "" {
		return GPUs{}, fmt.Errorf("%.40q is not a number of GPUs such as 2 or a100:2", s)
	}
	if n == 0 {
		return GPUs{Given: true}, nil
	}
	g := GPUs{Count: uint32(n), Given: true}
	return g, getopt.Text(&g.Type)(model)
}

// Gres is the value of --gres.
type Gres struct {
	GPUs   GPUs
	Others []*rpc.GenericResource // none has a count of zero
}

// ParseGres reads none, or a list of NAME[:TYPE][:COUNT].
func ParseGres(s string) (gres Gres, err error) {
	if strings.EqualFold(s, "none") {
		return Gres{GPUs: GPUs{Given: true}}, nil
	}
	var items []string
	if err := getopt.List(&items)(s); err != nil {
		return gres, err
	}
	for _, item := range items {
		name, rest, counted := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(item), "gres:"), "gres/"), ":")
		if !counted {
			rest = "1"
		}
		if strings.EqualFold(name, "gpu") {
			err = gres.setGPUs(rest)
		} else {
			err = gres.add(name, rest)
		}
		if err != nil {
			return Gres{}, err
		}
	}
	return gres, nil
}

func (g *Gres) setGPUs(s string) (err error) {
	if g.GPUs.Count > 0 {
		return errors.New("GPUs are named twice, and a job can use one type of GPU")
	}
	g.GPUs, err = ParseGPUs(s)
	return err
}

// add reads COUNT, TYPE:COUNT or TYPE.
func (g *Gres) add(name, s string) error {
	other := &rpc.GenericResource{Name: strings.ToLower(name)}
	digits := s
	if kind, count, typed := strings.Cut(s, ":"); typed {
		other.Type, digits = kind, count
	} else if s != "" && unicode.IsLetter(rune(s[0])) {
		other.Type, digits = s, "1"
	}
	var err error
	if other.Count, err = units.ParseCount(digits); err != nil || name == "" {
		return fmt.Errorf("%.40q is not a generic resource such as gpu:2 or scratch:10G", name+":"+s)
	}
	if slices.ContainsFunc(g.Others, func(earlier *rpc.GenericResource) bool { return earlier.Name == other.Name }) {
		return fmt.Errorf("%.40q is named twice", name)
	}
	if other.Count > 0 {
		g.Others = append(g.Others, other)
	}
	return nil
}

// ParseLicenses reads a list of NAME or NAME:COUNT.
func ParseLicenses(s string) ([]*rpc.License, error) {
	if strings.Contains(s, "|") {
		return nil, fmt.Errorf("%.40q: a choice of licences with | is not supported; a job holds all that it names", s)
	}
	var items []string
	if err := getopt.List(&items)(s); err != nil {
		return nil, err
	}
	var licenses []*rpc.License
	for _, item := range items {
		name, digits, counted := strings.Cut(strings.Replace(item, "*", ":", 1), ":")
		if !counted {
			digits = "1"
		}
		n, err := strconv.ParseUint(digits, 10, 31)
		if err != nil || name == "" {
			return nil, fmt.Errorf("%.40q is not a licence such as matlab or matlab:2", item)
		}
		licenses = append(licenses, &rpc.License{Name: name, Count: uint32(n)})
	}
	return licenses, nil
}
