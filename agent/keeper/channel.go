package keeper

import (
	"bufio"
	"context"
	"net"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/wire"
)

// channel is one end of the connection between an agent and a keeper, which carries messages with
// their lengths in front. Sending never blocks.
type channel[Out proto.Message] struct {
	reader *bufio.Reader
	outbox *wire.Queue[Out]
	close  context.CancelFunc
}

func newChannel[Out proto.Message](conn net.Conn) *channel[Out] {
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	c := &channel[Out]{reader: bufio.NewReader(conn), outbox: wire.NewQueue[Out](), close: cancel}
	go func() {
		defer cancel()
		for writer := bufio.NewWriter(conn); writer.Flush() == nil; {
			select {
			case <-ctx.Done():
				return
			case <-c.outbox.Ready():
			}
			for _, message := range c.outbox.Take() {
				if _, err := protodelim.MarshalTo(writer, message); err != nil {
					return
				}
			}
		}
	}()
	return c
}

func (c *channel[Out]) send(message Out) { c.outbox.Put(message) }

// receive takes a message of any size: both ends are the same user's, and the leader limits each job.
func (c *channel[Out]) receive(message proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: -1}.UnmarshalFrom(c.reader, message)
}
