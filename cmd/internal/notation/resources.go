package notation

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/getopt"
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

// ParseGres reads a generic resource: gpu, gpu:N, gpu:TYPE:N or none.
func ParseGres(s string) (GPUs, error) {
	name, gpus, counted := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(s, "gres:"), "gres/"), ":")
	switch {
	case s == "" || strings.EqualFold(s, "none"):
		return GPUs{Given: s != ""}, nil
	case !strings.EqualFold(name, "gpu"):
		return GPUs{}, fmt.Errorf("%.40q is not gpu, which is the only generic resource", name)
	case counted:
		return ParseGPUs(gpus)
	}
	return GPUs{Count: 1, Given: true}, nil
}

// ParseLicenses reads a list of NAME or NAME:COUNT.
func ParseLicenses(s string) ([]*rpc.License, error) {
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

// ParseDistribution reads the first level of a distribution as block or cyclic. The other levels are about
// sockets and cores.
func ParseDistribution(value string) (string, error) {
	method := strings.ToLower(value[:strings.IndexAny(value+":", ":,")])
	switch method {
	case "block", "*", "pack", "nopack":
		return "block", nil
	case "cyclic":
		return method, nil
	}
	return "", fmt.Errorf("%.40q is neither block nor cyclic", value)
}
