package slurmjson

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// Version is a version of Slurm's schema: 44 stands for v0.0.44.
type Version int

// The versions that are written. Latest is that of Slurm 25.11.
const (
	Oldest Version = 42
	Latest Version = 44
)

// Versions returns every version, oldest first.
func Versions() []Version { return []Version{42, 43, 44} }

// ParseVersion reads a version's name, such as v0.0.44.
func ParseVersion(name string) (Version, error) {
	for _, version := range Versions() {
		if name == version.String() {
			return version, nil
		}
	}
	return 0, fmt.Errorf("%.40q is not one of the versions %s to %s", name, Oldest, Latest)
}

func (v Version) String() string { return "v0.0." + strconv.Itoa(int(v)) }

// DataParser returns the name of the plugin by which Slurm writes this version.
func (v Version) DataParser() string { return "data_parser/" + v.String() }

// Field is one key of an object, and the field of a struct that holds its value.
type Field struct {
	Key string
	reflect.StructField
}

// Fields returns the keys that a struct has in a version, in order.
func Fields(object reflect.Type, version Version) []Field {
	var fields []Field
	for _, field := range reflect.VisibleFields(object) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		since, _ := strconv.Atoi(field.Tag.Get("since")) // zero if there is no such tag
		if key != "" && key != "-" && Version(since) <= version {
			fields = append(fields, Field{key, field})
		}
	}
	return fields
}
