package scontrol

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const defaultLifespan = 1800 * time.Second

// token prints a token of the cluster as an assignment for a shell.
func (s *command) token(ctx context.Context, args []string) (err error) {
	defer func() { err = s.CallFailed("Error fetching token: ", err) }()
	request, err := parseTokenRequest(args)
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	issued, err := cluster.IssueToken(ctx, request)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.Out, "SLURM_JWT=%s\n", issued.GetToken())
	return nil
}

func parseTokenRequest(args []string) (*rpc.IssueTokenRequest, error) {
	request := &rpc.IssueTokenRequest{Lifetime: durationpb.New(defaultLifespan)}
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		switch strings.ToLower(key) {
		case "lifespan":
			lifespan, err := notation.ParseSeconds(value)
			if err != nil || lifespan > limits.TokenLifetime {
				return nil, fmt.Errorf("lifespan=%.40s: a token lasts from 1 to %d seconds", value, limits.TokenLifetime/time.Second)
			}
			request.Lifetime = durationpb.New(lifespan)
		case "username":
			if value == "" { // An unset variable in a script would otherwise hand out the administrator's own token.
				return nil, errors.New("username is empty")
			}
			if err := getopt.Text(&request.User)(value); err != nil {
				return nil, fmt.Errorf("username: %w", err)
			}
		default:
			return nil, console.Exit(1, "Invalid option: `"+arg+"`", "The form is: scontrol token [lifespan=SECONDS] [username=USER]")
		}
	}
	return request, nil
}
