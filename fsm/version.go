package fsm

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/release"
	"github.com/quorate/quorate/rpc/schema"
)

// Version is the highest cluster version that this binary understands.
const Version = release.MaxClusterVersion

// versionField is the number of Command.Version.
const versionField = 1

// ErrTooNew means that stored data needs a later release. The controller must stop: were it to skip
// the data, its state would differ from the others'.
var ErrTooNew = errors.New("written by a newer release of Quorate")

// ClusterVersion returns the version that the cluster is at, or zero before Init.
func (t *headerTable) ClusterVersion() uint32 { return t.header.ClusterVersion }

// AtVersion1 reports whether the cluster may still hold controllers of cluster version 1, or go back to
// them. Until it is finalized, Apply does exactly what theirs does. What that takes is in files named *_v1.go.
func (t *headerTable) AtVersion1() bool { return t.ClusterVersion() == 1 }

// Encode makes a command into an entry for the log of this state's cluster, and sets its Version from what it
// holds. It returns an [rpc.Failure]'s error if the cluster is not at that version. Even a command that Apply
// refused would stay in the log, where the release that the cluster may go back to could not read it.
func (s *State) Encode(cmd *Command) ([]byte, error) {
	cmd.Version = 0
	entry, err := proto.MarshalOptions{Deterministic: true}.Marshal(cmd)
	if err != nil {
		return nil, fmt.Errorf("encode command: %w", err)
	}
	need, err := schema.Needs(cmd.ProtoReflect().Descriptor(), entry)
	if err != nil {
		return nil, fmt.Errorf("encode command: %w", err)
	}
	if cmd.GetInit() == nil && need.Version > s.ClusterVersion() {
		return nil, rpc.Problem_PROBLEM_CLUSTER_NOT_READY.Refuse("", "%s needs cluster version %d, and the cluster is at %d until quorate upgrade finalize is run",
			need.Cause.Name(), need.Version, s.ClusterVersion()).Err()
	}
	cmd.Version = need.Version
	return protowire.AppendVarint(protowire.AppendTag(entry, versionField, protowire.VarintType), uint64(cmd.Version)), nil
}

// Decode reads one entry of the log, and refuses any that this binary could not apply exactly.
func Decode(entry []byte) (*Command, error) {
	cmd := new(Command)
	if err := proto.Unmarshal(entry, cmd); err != nil {
		return nil, fmt.Errorf("decode command: %w", err)
	}
	if err := checkVersion(max(cmd.Version, cmd.GetInit().GetClusterVersion(), cmd.GetRaiseVersion().GetClusterVersion())); err != nil {
		return nil, err
	}
	if err := checkKnown(cmd, entry); err != nil {
		return nil, err
	}
	if cmd.Op == nil {
		return nil, fmt.Errorf("unknown command: %w", ErrTooNew)
	}
	return cmd, nil
}

func checkVersion(version uint32) error {
	if version > Version {
		return fmt.Errorf("%w: it needs cluster version %d, and this binary knows up to %d", ErrTooNew, version, Version)
	}
	return nil
}

// checkKnown fails if the encoding that a message was decoded from has a field that this binary does not
// know. The first edit of the record would drop that field, on this controller alone.
func checkKnown(decoded proto.Message, encoded []byte) error {
	if _, err := schema.Needs(decoded.ProtoReflect().Descriptor(), encoded); err != nil {
		return fmt.Errorf("%w: %w", ErrTooNew, err)
	}
	return nil
}
