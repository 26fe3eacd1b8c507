package auth

import (
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/metadata"

	"github.com/quorate/quorate/rpc"
)

const authorizationKey = "authorization"

// Token is what a token says. Its field names are permanent, since tokens outlast an upgrade.
type Token struct {
	UID       uint32 `json:"uid"`
	GID       uint32 `json:"gid"`
	HostOwner bool   `json:"own,omitempty"`
	ReadOnly  bool   `json:"ro,omitempty"`
	// Index is the log's index when the token was issued. A revocation at a later index voids the token.
	Index uint64 `json:"idx"`
	// Host is the host on which the token was issued. A revocation of that host with a number above Enrolment voids the token.
	Host      string `json:"host,omitempty"`
	Enrolment uint64 `json:"enr,omitempty"`
	// Scopes, if there are any, are all that the token may change, and Accounts, in order, where. Such a token is issued
	// only at cluster version 2, since an older controller would take it for one that is not limited.
	Scopes   []rpc.TokenScope `json:"scp,omitempty"`
	Accounts []string         `json:"acc,omitempty"`
	// Lifetime is how long each renewal of a token with scopes lasts.
	Lifetime time.Duration `json:"ttl,omitempty"`
	// Sponsor is the administrator who issued a token with scopes for another user. Revoking their tokens voids it.
	Sponsor *Sponsor `json:"by,omitempty"`
	// Name is the user's name, where the clients of Slurm's REST API look for it. The cluster goes by UID.
	Name string `json:"sun,omitempty"`
	// SelfSigned marks a token that a client has signed with the shared key. It has only a Name and its times.
	SelfSigned bool `json:"-"`
	jwt.RegisteredClaims
}

// Sponsor is who issued a token, as they were when they did.
type Sponsor struct {
	UID       uint32 `json:"uid"`
	HostOwner bool   `json:"own,omitempty"`
}

// Tokens issues and checks tokens. Every controller of a cluster has the same.
type Tokens struct {
	// Authority is the certificate that a token's holder checks controllers by, as PEM.
	Authority string
	// SharedKey, if it is set, is a second key, with which clients sign tokens of their own.
	SharedKey []byte

	key []byte
}

// Tokens returns the cluster's issuer of tokens, whose key follows from the authority's.
func (a *Authority) Tokens() *Tokens {
	certificate := pem.EncodeToMemory(&pem.Block{Type: authorityCertFile.blockType, Bytes: a.certificate.Raw})
	return &Tokens{Authority: string(certificate), key: a.derive("quorate tokens")}
}

// Issue signs a token that lasts until the given time.
func (t *Tokens) Issue(token Token, until time.Time) (string, error) {
	token.IssuedAt, token.ExpiresAt = jwt.NewNumericDate(time.Now()), jwt.NewNumericDate(until)
	return jwt.NewWithClaims(jwt.SigningMethodHS256, token).SignedString(t.key)
}

// Verify returns what a token says, if it has not expired, and this cluster issued it or it is signed with the shared key.
func (t *Tokens) Verify(text string) (*Token, error) {
	if text == "" {
		return nil, errors.New("the call has no token; get one with quorate token")
	}
	token := new(Token)
	err := verifyToken(text, t.key, token)
	if errors.Is(err, errForeignToken) && len(t.SharedKey) > 0 {
		token, err = t.verifySelfSigned(text)
	}
	if err != nil {
		return nil, fmt.Errorf("the token %w", err)
	}
	return token, nil
}

// signerSkew is how far the clock of a client that signs tokens may be ahead.
const signerSkew = 5 * time.Minute

// verifySelfSigned reads only the claims that Slurm does, so that such a token cannot choose its own rights.
func (t *Tokens) verifySelfSigned(text string) (*Token, error) {
	var claims struct {
		Name     string `json:"sun"`
		Username string `json:"username"`
		jwt.RegisteredClaims
	}
	if err := verifyToken(text, t.SharedKey, &claims); err != nil {
		return nil, err
	}
	name := cmp.Or(claims.Name, claims.Username)
	if name == "" {
		return nil, errors.New("names no user in sun or username")
	}
	if claims.IssuedAt != nil && time.Until(claims.IssuedAt.Time) > signerSkew { // No revocation would void it.
		return nil, fmt.Errorf("has an iat of %s, which has yet to come", claims.IssuedAt.UTC().Format(time.RFC3339))
	}
	return &Token{Name: name, SelfSigned: true, RegisteredClaims: claims.RegisteredClaims}, nil
}

var errForeignToken = errors.New("is not one of this cluster's")

// verifyToken fills in the claims. Its error completes a sentence about the token.
func verifyToken(text string, key []byte, claims jwt.Claims) error {
	parsed, err := jwt.ParseWithClaims(text, claims, func(*jwt.Token) (any, error) { return key, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithExpirationRequired())
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		expiry, _ := claims.GetExpirationTime()
		return fmt.Errorf("expired at %s", expiry.UTC().Format(time.RFC3339))
	case errors.Is(err, jwt.ErrTokenRequiredClaimMissing):
		return errors.New("has no exp")
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		start, _ := claims.GetNotBefore()
		return fmt.Errorf("is not valid before %s", start.UTC().Format(time.RFC3339))
	case err != nil && parsed != nil && parsed.Method != nil && parsed.Method != jwt.SigningMethodHS256:
		return fmt.Errorf("is signed with %s, and only HS256 is accepted", parsed.Method.Alg())
	case err != nil:
		return errForeignToken
	}
	return nil
}

// BearerOf returns the token of an incoming call, and whether it gave any authorization.
func BearerOf(ctx context.Context) (string, bool) {
	value := soleValue(ctx, authorizationKey)
	if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token), true
	}
	return "", value != ""
}

// WithToken returns a context whose outgoing calls carry a token.
func WithToken(ctx context.Context, token string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, authorizationKey, "Bearer "+token)
}
