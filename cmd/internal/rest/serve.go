package rest

import (
	"context"
	"net/http"
	"strings"

	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/quota"
)

const (
	tokenHeader, userHeader = "X-SLURM-USER-TOKEN", "X-SLURM-USER-NAME"
	// tokenBytes leaves room for the rest of a call's metadata in what a controller takes.
	tokenBytes = 7 << 10
)

// serve answers one request for an operation.
func (s *Server) serve(w http.ResponseWriter, request *http.Request, r route, version slurmjson.Version) {
	token := tokenOf(request)
	if token == "" {
		w.Header().Set("WWW-Authenticate", "Bearer")
		writeText(w, request, http.StatusUnauthorized, "Authentication failure: send the token from scontrol token in "+tokenHeader)
		return
	}
	ctx, cancel := context.WithTimeout(auth.WithToken(request.Context(), token), callTime)
	defer cancel()
	name, _ := s.cluster.Load().(string)
	c := &call{
		Request: request, route: r, server: s, cluster: s.controllers.current.Load(), bodyLeft: request.ContentLength != 0,
		envelope: slurmjson.NewEnvelope(version, name), version: version, endTurn: func() {},
	}
	defer func() { c.endTurn() }()

	response, err := c.answer(ctx, token)
	status := http.StatusOK
	if err != nil {
		status = c.addError(err)
	}
	if response == nil {
		response = r.handler.empty()
	}
	*response.Common() = c.finalEnvelope()
	_ = slurmjson.Write(begin(w, status, "application/json", c.bodyLeft), response, version, slurmjson.Compact) // It fails only if the client has gone.
}

func tokenOf(request *http.Request) string {
	if token := request.Header.Get(tokenHeader); token != "" {
		return token
	}
	if scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// answer may return an answer together with an error.
func (c *call) answer(ctx context.Context, token string) (slurmjson.Response, error) {
	if len(token) > tokenBytes || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, badToken.because("the token is malformed")
	}
	if bearer := c.Header.Get("Authorization"); len(c.Header.Values(tokenHeader)) > 1 || isOtherBearer(bearer, token) {
		return nil, badToken.because("the request has two tokens")
	}
	if !c.route.withoutLeader {
		if err := c.admit(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.checkRequest(); err != nil {
		return nil, err
	}
	return c.route.handler.serve(c, ctx)
}

func isOtherBearer(authorization, token string) bool {
	scheme, other, _ := strings.Cut(authorization, " ")
	return strings.EqualFold(scheme, "Bearer") && strings.TrimSpace(other) != token
}

// admit finds out who is calling, waits for one of their turns, and reads the cluster document.
func (c *call) admit(ctx context.Context) (err error) {
	c.caller, err = c.cluster.GetCaller(ctx, new(rpc.GetCallerRequest))
	if err != nil {
		return err
	}
	user := c.caller.GetUser()
	for _, named := range c.Header.Values(userHeader) {
		if named != "" && named != user.GetName() {
			return badToken.because("%s is %.80q, but the token is that of %s, and a token acts only as its own user; an administrator gets one for another with scontrol token username=NAME",
				userHeader, named, user.GetName())
		}
	}
	conn := ctx.Value(connKey{}).(*quota.Conn)
	if err := c.server.connections.Connect(conn, quota.User{UID: user.GetUid()}); err != nil {
		return err
	}
	end, err := c.server.turns.take(ctx, laneKey{user.GetUid(), c.Method != http.MethodGet})
	if err != nil {
		return err
	}
	c.endTurn = end
	c.encoder, err = slurmjson.NewEncoder(ctx, c.cluster, c.version)
	if err != nil {
		return err
	}
	c.envelope.Meta = c.encoder.Envelope.Meta
	c.server.cluster.Store(c.encoder.Config.GetName())
	return nil
}
