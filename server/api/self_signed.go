package api

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
)

// This file is for the tokens that clients of Slurm's REST API sign themselves, with the key in jwt_key_file.

// The sizes of that key in bytes. HS256 needs 256 bits.
const leastSharedKey, mostSharedKey = 32, 64 << 10

// ReadSharedKey returns the key in jwt_key_file, or nil if the path is empty. As in Slurm, every byte of the file counts.
func ReadSharedKey(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("jwt_key_file: %w", err)
	case !info.Mode().IsRegular() || info.Size() < leastSharedKey || info.Size() > mostSharedKey:
		return nil, fmt.Errorf("jwt_key_file: %s is not a file of %d bytes to %d KiB", path, leastSharedKey, mostSharedKey>>10)
	case info.Mode().Perm()&0o027 != 0:
		return nil, fmt.Errorf("jwt_key_file: %s has the mode %#o, and whoever can read or change it can act as root: chmod 600 it", path, info.Mode().Perm())
	}
	key, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("jwt_key_file: %w", err)
	}
	return key, nil
}

// resolveSelfSigned fills in the ids of the user whom a self-signed token names.
func (s *Server) resolveSelfSigned(ctx context.Context, token *auth.Token) error {
	account, err := s.findUser(ctx, "", token.Name)
	if failure := rpc.FailureOf(err); failure != nil {
		return rpc.Problem_PROBLEM_INVALID_TOKEN.Refuse("", "the token's user is not known: %s", failure.Message).Err()
	}
	if err != nil {
		return rpc.MarkNothingDone(err)
	}
	token.UID, token.GID, token.HostOwner = account.UID, account.GID, account.UID == 0
	return nil
}

// checkSelfSigned refuses a self-signed token from before the last revocation of its user's tokens. Its time counts in whole
// seconds, so one from the same second is refused too.
func checkSelfSigned(view *fsm.State, token *auth.Token) error {
	if view.AtVersion1() { // Revocations have no time yet.
		return rpc.Problem_PROBLEM_INVALID_TOKEN.Refuse("",
			"a token that is signed with jwt_key_file needs cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run").Err()
	}
	revoked := view.TokensRevokedTime(token.UID)
	if revoked != 0 && (token.IssuedAt == nil || !token.IssuedAt.After(time.Unix(0, revoked))) {
		return rpc.Problem_PROBLEM_INVALID_TOKEN.Refuse("", "the token has been revoked").Err()
	}
	return nil
}
