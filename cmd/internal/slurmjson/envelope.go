package slurmjson

import (
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
)

// Envelope is the keys that every answer has. By itself it is the answer of a call that returns nothing.
type Envelope struct {
	Meta     Meta      `json:"meta"`
	Errors   []Error   `json:"errors"`
	Warnings []Warning `json:"warnings"`
}

// A Response is a pointer to an Envelope, or to a struct that embeds one.
type Response interface {
	// Common returns the envelope, so that a caller can add to it.
	Common() *Envelope
}

// Common implements Response.
func (e *Envelope) Common() *Envelope { return e }

// Meta says who answered whom.
type Meta struct {
	Plugin struct {
		Type              string `json:"type"` // empty from a command, as is Name
		Name              string `json:"name"`
		DataParser        string `json:"data_parser"`
		AccountingStorage string `json:"accounting_storage"`
	} `json:"plugin"`
	Client struct {
		Source string `json:"source"`
		User   string `json:"user"`
		Group  string `json:"group"`
	} `json:"client"`
	Command []string `json:"command"`
	Slurm   struct {
		Version struct {
			Major string `json:"major"`
			Micro string `json:"micro"`
			Minor string `json:"minor"`
		} `json:"version"`
		Release string `json:"release"`
		Cluster string `json:"cluster"`
	} `json:"slurm"`
}

// Error is one reason why a request failed.
type Error struct {
	Description string `json:"description"`
	ErrorNumber int32  `json:"error_number"`
	Error       string `json:"error"`
	Source      string `json:"source"`
}

// Warning is a remark on a request that did not make it fail.
type Warning struct {
	Description string `json:"description"`
	Source      string `json:"source"`
}

// NewEnvelope returns the envelope of an answer from the named cluster. The caller adds who asked, and through what.
func NewEnvelope(version Version, cluster string) Envelope {
	var meta Meta
	meta.Plugin.DataParser = version.DataParser()
	meta.Plugin.AccountingStorage = "accounting_storage/slurmdbd"
	meta.Slurm.Release, meta.Slurm.Cluster = console.SlurmVersion, cluster
	parts := strings.Split(console.SlurmVersion, ".")
	meta.Slurm.Version.Major, meta.Slurm.Version.Minor, meta.Slurm.Version.Micro = parts[0], parts[1], parts[2]
	return Envelope{Meta: meta}
}
