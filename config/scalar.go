package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// The messages that are written as one word.
const (
	durationMessage protoreflect.FullName = "google.protobuf.Duration"
	limitMessage    protoreflect.FullName = "quorate.v1.Limit"
)

// gresCountField is the one count that may have a suffix.
const gresCountField protoreflect.FullName = "quorate.v1.GenericResource.count"

// errNoLimit is what scalar returns for a word that leaves its field unset.
var errNoLimit = errors.New("no limit")

func takesMapping(field protoreflect.FieldDescriptor) bool {
	message := field.Message()
	return message != nil && message.FullName() != durationMessage && message.FullName() != limitMessage
}

// scalar parses one value according to the field's type, and ignores the type that YAML would have guessed.
func scalar(field protoreflect.FieldDescriptor, node *yaml.Node) (protoreflect.Value, error) {
	if node.Kind != yaml.ScalarNode {
		return protoreflect.Value{}, errorAt(node.Line, "%s takes a single value, not a list or keys", field.Name())
	}
	value, err := parseValue(field, strings.TrimSpace(node.Value))
	if err != nil {
		return protoreflect.Value{}, errorAt(node.Line, "%s: %w", field.Name(), err)
	}
	return value, nil
}

func parseValue(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	kind := field.Kind()
	switch {
	case kind == protoreflect.StringKind:
		return protoreflect.ValueOfString(text), nil
	case kind == protoreflect.BoolKind:
		truth, err := parseBool(text)
		return protoreflect.ValueOfBool(truth), err
	case kind == protoreflect.EnumKind:
		number, err := parseEnum(field.Enum(), text)
		return protoreflect.ValueOfEnum(number), err
	case kind == protoreflect.Uint32Kind:
		number, err := parseCount[uint32](text)
		return protoreflect.ValueOfUint32(number), err
	case kind == protoreflect.Uint64Kind && (strings.Contains(string(field.Name()), "memory") || slices.Contains(otherSizes, field.Name())):
		mib, err := units.ParseMiB(text)
		return protoreflect.ValueOfUint64(mib), err
	case field.FullName() == gresCountField:
		number, err := units.ParseCount(text)
		return protoreflect.ValueOfUint64(number), err
	case kind == protoreflect.Uint64Kind:
		number, err := parseCount[uint64](text)
		return protoreflect.ValueOfUint64(number), err
	case kind == protoreflect.DoubleKind:
		weight, err := parseWeight(text)
		return protoreflect.ValueOfFloat64(weight), err
	case kind != protoreflect.MessageKind:
		return protoreflect.Value{}, fmt.Errorf("a field of type %s cannot be a key", kind)
	case field.Message().FullName() == limitMessage:
		limit, err := parseLimit(text)
		return protoreflect.ValueOfMessage(limit.ProtoReflect()), err
	case field.Name() == "max_time" && isUnlimited(text):
		return protoreflect.Value{}, errNoLimit
	default:
		duration, err := units.ParseDuration(text)
		if duration > limits.Duration {
			err = fmt.Errorf("%.40q is longer than %s", text, units.FormatDuration(limits.Duration))
		}
		return protoreflect.ValueOfMessage(durationpb.New(duration).ProtoReflect()), err
	}
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", text)
}

func parseCount[T uint32 | uint64](text string) (T, error) {
	number, err := strconv.ParseUint(text, 10, 64)
	if err != nil || uint64(T(number)) != number {
		return 0, fmt.Errorf("%.40q is not a whole number from 0 to %d", text, ^T(0))
	}
	return T(number), nil
}

func parseWeight(text string) (float64, error) {
	const most = 10_000
	weight, err := strconv.ParseFloat(text, 64)
	if inRange := weight >= 0 && weight <= most; err != nil || !inRange {
		return 0, fmt.Errorf("%.40q is not a number from 0 to %d, such as 0.25", text, most)
	}
	return weight, nil
}

func isUnlimited(text string) bool {
	return strings.EqualFold(text, "unlimited") || strings.EqualFold(text, "infinite")
}

func parseLimit(text string) (*rpc.Limit, error) {
	if isUnlimited(text) {
		return &rpc.Limit{Unlimited: true}, nil
	}
	count, err := parseCount[uint32](text)
	if err != nil {
		return nil, fmt.Errorf("%.40q is not a limit: write a number from 0 to %d, or unlimited", text, uint32(math.MaxUint32))
	}
	return &rpc.Limit{Count: count}, nil
}

func parseEnum(enum protoreflect.EnumDescriptor, text string) (protoreflect.EnumNumber, error) {
	words := wordsOf(enum)
	for i, word := range words {
		if strings.EqualFold(text, word) {
			return enum.Values().Get(i + 1).Number(), nil
		}
	}
	return 0, fmt.Errorf("%.40q is not one of %s", text, strings.Join(words, ", "))
}

// wordsOf returns an enum's values as the document spells them, leaving out the first, UNSPECIFIED.
func wordsOf(enum protoreflect.EnumDescriptor) []string {
	values := enum.Values()
	prefix := strings.TrimSuffix(string(values.Get(0).Name()), "UNSPECIFIED")
	words := make([]string, values.Len()-1)
	for i := range words {
		words[i] = strings.ToLower(strings.TrimPrefix(string(values.Get(i+1).Name()), prefix))
	}
	return words
}

// otherSizes are the keys that hold a size, beside those with "memory" in their names.
var otherSizes = []protoreflect.Name{"tmp_disk", "user_storage", "daily_history_per_user", "container_cache"}
