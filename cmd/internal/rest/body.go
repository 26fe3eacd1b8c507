package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/quorate/quorate/rpc/limits"
)

const (
	bodyBytes = limits.Message
	// bodyValues bounds the keys and values of a body, each of which takes more memory than its text.
	bodyValues = 200_000
)

// readBody returns the request's body, which is valid JSON.
func (c *call) readBody() (json.RawMessage, error) {
	given := c.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(given); given != "" && !strings.HasSuffix(mediaType, "json") {
		return nil, unknownMediaType.because("the body must be application/json, and Content-Type is %.80q", given)
	}
	errTooLarge := tooLarge.because("the body is larger than %d MiB", bodyBytes>>20)
	if c.ContentLength > bodyBytes {
		return nil, errTooLarge
	}
	text, err := io.ReadAll(http.MaxBytesReader(nil, c.Body, bodyBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, errTooLarge
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, tooSlow.because("the request has not arrived whole in %v", readTime)
	}
	if err != nil {
		return nil, malformed.because("the body cannot be read: %v", err)
	}
	c.bodyLeft = false
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	return text, checkJSON(text)
}

func checkJSON(text []byte) error {
	switch {
	case len(text) == 0:
		return invalidQuery.because("the request has no body")
	case !utf8.Valid(text): // encoding/json would change such bytes in silence.
		return malformed.because("the body is not UTF-8")
	}
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(struct{}))); bad {
		line := bytes.Count(text[:syntax.Offset], []byte("\n")) + 1
		return malformed.because("the body is not JSON: %v, at byte %d, on line %d", syntax, syntax.Offset, line)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for range bodyValues {
		if _, err := decoder.Token(); err != nil { // It is the end, since the text is valid.
			return nil
		}
	}
	return tooLarge.because("the body has more than %d keys and values", bodyValues)
}
