package auth

import (
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestTokensOfBothKeys(t *testing.T) {
	own, shared := []byte(strings.Repeat("o", 32)), []byte(strings.Repeat("s", 32))
	signWith := func(method jwt.SigningMethod, key any, claims jwt.MapClaims) string {
		text, err := jwt.NewWithClaims(method, claims).SignedString(key)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	sign := func(key []byte, claims jwt.MapClaims) string { return signWith(jwt.SigningMethodHS256, key, claims) }
	later := time.Now().Add(time.Hour).Unix()
	sharing := &Tokens{key: own, SharedKey: shared}

	released, err := sharing.Verify(sign(own, jwt.MapClaims{"uid": 7, "gid": 8, "idx": 1, "exp": later}))
	if err != nil || released.UID != 7 || released.SelfSigned {
		t.Errorf("a token without sun and iat reads as %+v: %v", released, err)
	}
	selfSigned := sign(shared, jwt.MapClaims{"username": "ann", "uid": 7, "own": true, "idx": 9, "exp": later})
	token, err := sharing.Verify(selfSigned)
	if err != nil || token.Name != "ann" || !token.SelfSigned || token.UID != 0 || token.HostOwner || token.Index != 0 {
		t.Errorf("a self-signed token reads as %+v: %v", token, err)
	}
	if _, err := (&Tokens{key: own}).Verify(selfSigned); err == nil {
		t.Error("a self-signed token passes without a shared key")
	}
	for cause, text := range map[string]string{
		"names no user":             sign(shared, jwt.MapClaims{"exp": later}),
		"expired at":                sign(shared, jwt.MapClaims{"sun": "ann", "exp": 1}),
		"has no exp":                sign(shared, jwt.MapClaims{"sun": "ann"}),
		"not valid before":          sign(shared, jwt.MapClaims{"sun": "ann", "exp": later, "nbf": later}),
		"has yet to come":           sign(shared, jwt.MapClaims{"sun": "ann", "exp": later, "iat": later}),
		"not one of this cluster's": sign([]byte("another key"), jwt.MapClaims{"sun": "ann"}),
		"signed with HS512":         signWith(jwt.SigningMethodHS512, shared, jwt.MapClaims{"sun": "ann", "exp": later}),
		"signed with none":          signWith(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, jwt.MapClaims{"sun": "ann", "exp": later}),
	} {
		if _, err := sharing.Verify(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}
