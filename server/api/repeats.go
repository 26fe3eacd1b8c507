package api

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
)

// checkRepeat works out the digest of a request that has an id, and refuses the request if that id has
// served for another. It runs before the handler, which may fill the request in.
func (c *call) checkRepeat(request proto.Message) error {
	r, changes := request.(change)
	if !changes || r.GetRequestId() == "" {
		return nil
	}
	var err error
	c.digest, err = digestOf(c.method, request)
	if err != nil {
		return err
	}
	return c.view().Answer(c.actor(), r.GetRequestId(), c.digest).GetFailure().Err()
}

// digestOf returns a hash, never zero, of a call's method and request. It encodes the request again, since
// a client need not encode its repeat as it did the first try.
func digestOf(method string, request proto.Message) (uint64, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(append([]byte(method), 0), request)
	if err != nil {
		return 0, fmt.Errorf("encode the request: %w", err)
	}
	sum := sha256.Sum256(encoded)
	return max(binary.BigEndian.Uint64(sum[:]), 1), nil
}

// earlierAnswer returns the result of the request if it has been applied already. A handler asks
// before any check that depends on the state, since a repeat must get the first answer.
func (c *call) earlierAnswer(requestID string) *fsm.Result {
	answer := c.view().Answer(c.actor(), requestID, c.digest)
	if answer.GetFailure() != nil { // another request has just taken the id, and Apply will refuse this one
		return nil
	}
	return answer
}
