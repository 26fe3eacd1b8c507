package notation

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc/peer"
)

// A map or a mask has at most mostIDs numbers in all, and none is above highestID.
const mostIDs, highestID = 1 << 16, 1<<14 - 1

// bindingTerm is one word of a binding, with the list that follows its colon.
type bindingTerm struct {
	word string
	list []string
}

// bindingTerms cuts a binding at its commas. An item that looks like a number belongs to the list before it.
func bindingTerms(value string) (terms []bindingTerm) {
	for item := range strings.SplitSeq(strings.ToLower(value), ",") {
		item = strings.TrimSpace(item)
		if last := len(terms) - 1; last >= 0 && terms[last].list != nil && strings.Trim(item, "0123456789abcdefx*") == "" {
			terms[last].list = append(terms[last].list, item)
			continue
		}
		word, first, hasList := strings.Cut(strings.Replace(item, "=", ":", 1), ":")
		terms = append(terms, bindingTerm{word: word})
		if hasList {
			terms[len(terms)-1].list = []string{first}
		}
	}
	return terms
}

// sets reads a term's list: masks if its word begins with mask, and otherwise single numbers. Each may end in *COUNT.
func (t bindingTerm) sets() (sets []*peer.IdSet, err error) {
	if t.list == nil {
		return nil, fmt.Errorf("%s needs a list, as in %[1]s:1,2", t.word)
	}
	total := 0
	for _, item := range t.list {
		text, times, repeats := strings.Cut(item, "*")
		repeat, err := strconv.ParseUint(times, 10, 24)
		if repeats && (err != nil || repeat == 0) {
			return nil, fmt.Errorf("%.40q in %s does not end in a count, such as *4", item, t.word)
		}
		parse := parseID
		if strings.HasPrefix(t.word, "mask") {
			parse = parseMask
		}
		ids, err := parse(text)
		if err != nil {
			return nil, fmt.Errorf("%.40q in %s %w", item, t.word, err)
		}
		if total += len(ids); total > mostIDs {
			return nil, fmt.Errorf("%s names more than %d numbers", t.word, mostIDs)
		}
		sets = append(sets, &peer.IdSet{Ids: ids, Repeat: uint32(repeat)})
	}
	return sets, nil
}

func parseID(text string) ([]uint32, error) {
	digits, hexadecimal := strings.CutPrefix(text, "0x")
	base := 10
	if hexadecimal {
		base = 16
	}
	n, err := strconv.ParseUint(digits, base, 32)
	if err != nil || n > highestID {
		return nil, fmt.Errorf("is not a number from 0 to %d", highestID)
	}
	return []uint32{uint32(n)}, nil
}

func parseMask(text string) (ids []uint32, err error) {
	digits := strings.TrimLeft(strings.TrimPrefix(text, "0x"), "0")
	if len(digits) > (highestID+1)/4 {
		return nil, fmt.Errorf("has more than %d bits", highestID+1)
	}
	mask, valid := new(big.Int).SetString(digits, 16)
	if !valid || mask.Sign() <= 0 {
		return nil, errors.New("is not a hexadecimal mask with a bit set")
	}
	for bit := range mask.BitLen() {
		if mask.Bit(bit) == 1 {
			ids = append(ids, uint32(bit))
		}
	}
	return ids, nil
}

// verbosity applies a term if it is verbose or quiet, and reports whether it was.
func (t bindingTerm) verbosity(verbose *bool) bool {
	switch t.word {
	case "v", "verbose":
		*verbose = true
	case "q", "quiet":
		*verbose = false
	default:
		return false
	}
	return true
}

var cpuBindings = map[string]peer.CpuBinding_Kind{
	"no": peer.CpuBinding_KIND_NONE, "none": peer.CpuBinding_KIND_NONE, "rank": peer.CpuBinding_KIND_RANK, "rank_ldom": peer.CpuBinding_KIND_RANK_LDOM,
	"thread": peer.CpuBinding_KIND_THREADS, "threads": peer.CpuBinding_KIND_THREADS, "core": peer.CpuBinding_KIND_CORES, "cores": peer.CpuBinding_KIND_CORES,
	"socket": peer.CpuBinding_KIND_SOCKETS, "sockets": peer.CpuBinding_KIND_SOCKETS, "ldom": peer.CpuBinding_KIND_LDOMS, "ldoms": peer.CpuBinding_KIND_LDOMS,
	"map_cpu": peer.CpuBinding_KIND_CPU_LIST, "mask_cpu": peer.CpuBinding_KIND_CPU_LIST,
	"map_ldom": peer.CpuBinding_KIND_LDOM_LIST, "mask_ldom": peer.CpuBinding_KIND_LDOM_LIST,
}

// CPUBindings lists the values of --cpu-bind.
const CPUBindings = "none, threads, cores, sockets, ldoms, rank, rank_ldom, map_cpu:LIST, mask_cpu:LIST, map_ldom:LIST or mask_ldom:LIST, and verbose"

// ParseCPUBinding applies the value of --cpu-bind to a binding. What it does not mention stays.
func ParseCPUBinding(value string, b *peer.CpuBinding) (err error) {
	for _, term := range bindingTerms(value) {
		if term.verbosity(&b.Verbose) {
			continue
		}
		kind, known := cpuBindings[term.word]
		listed := kind == peer.CpuBinding_KIND_CPU_LIST || kind == peer.CpuBinding_KIND_LDOM_LIST
		if !known || !listed && term.list != nil {
			return fmt.Errorf("%.40q is not one of %s", term.word, CPUBindings)
		}
		if b.Kind, b.Sets = kind, nil; listed {
			if b.Sets, err = term.sets(); err != nil {
				return err
			}
		}
	}
	return nil
}

// MemoryBindings lists the values of --mem-bind.
const MemoryBindings = "none, local, rank, map_mem:LIST or mask_mem:LIST, and prefer and verbose"

// ParseMemoryBinding reads the value of --mem-bind.
func ParseMemoryBinding(value string) (b *peer.MemoryBinding, err error) {
	b = new(peer.MemoryBinding)
	for _, term := range bindingTerms(value) {
		switch term.word {
		case "no", "none":
			b.Kind, b.Sets = peer.MemoryBinding_KIND_UNSPECIFIED, nil
		case "local":
			b.Kind, b.Sets = peer.MemoryBinding_KIND_LOCAL, nil
		case "rank":
			b.Kind, b.Sets = peer.MemoryBinding_KIND_RANK, nil
		case "map_mem", "mask_mem":
			b.Kind = peer.MemoryBinding_KIND_LIST
			b.Sets, err = term.sets()
		case "p", "prefer":
			b.Prefer = true
		case "nosort": // which is what always happens
		default:
			if !term.verbosity(&b.Verbose) {
				err = fmt.Errorf("%.40q is not one of %s", term.word, MemoryBindings)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if b.Prefer && b.Kind == peer.MemoryBinding_KIND_UNSPECIFIED {
		b.Kind = peer.MemoryBinding_KIND_LOCAL
	}
	return b, nil
}

// GPUBindings lists the values of --gpu-bind.
const GPUBindings = "none, closest, map_gpu:LIST, mask_gpu:LIST, per_task:N or single:N, and verbose"

// ParseGPUBinding reads the value of --gpu-bind.
func ParseGPUBinding(value string) (b *peer.GpuBinding, err error) {
	b = new(peer.GpuBinding)
	for _, term := range bindingTerms(value) {
		switch term.word {
		case "none":
			b.Kind, b.Sets = peer.GpuBinding_KIND_NONE, nil
		case "closest":
			b.Kind, b.Sets = peer.GpuBinding_KIND_CLOSEST, nil
		case "map_gpu", "mask_gpu":
			b.Kind = peer.GpuBinding_KIND_LIST
			b.Sets, err = term.sets()
		case "per_task":
			b.Kind, b.Sets = peer.GpuBinding_KIND_PER_TASK, nil
			b.Count, err = term.count()
		case "single":
			b.Kind, b.Sets = peer.GpuBinding_KIND_SINGLE, nil
			b.Count, err = term.count()
		default:
			if !term.verbosity(&b.Verbose) {
				err = fmt.Errorf("%.40q is not one of %s", term.word, GPUBindings)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (t bindingTerm) count() (uint32, error) {
	n, err := strconv.ParseUint(strings.Join(t.list, ","), 10, 24)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%s needs a count, as in %[1]s:1", t.word)
	}
	return uint32(n), nil
}
