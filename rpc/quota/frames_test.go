package quota

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/quorate/quorate/rpc/testseed"
)

func frame(kind, flags byte, stream uint32, payload []byte) []byte {
	header := binary.BigEndian.AppendUint32(nil, uint32(len(payload))<<8|uint32(kind))
	return append(binary.BigEndian.AppendUint32(append(header, flags), stream), payload...)
}

func TestTheScannerCountsExactlyThePartialMessages(t *testing.T) {
	random := testseed.Rand(t)
	scanner := frameScanner{skip: prefaceSize, partial: map[uint32]partialMessage{}}
	feed := func(input []byte) {
		for len(input) > 0 {
			n := 1 + random.IntN(len(input))
			scanner.scan(input[:n])
			input = input[n:]
		}
	}
	feed(make([]byte, prefaceSize))

	type stream struct {
		unsent []byte // of its current message
		sent   int
	}
	var streams [4]stream
	var ends endScanner
	for range 5000 {
		id := random.Uint32N(uint32(len(streams)))
		s := &streams[id]
		feed(frame(frameHeaders, 0, id, nil))
		var data []byte
		for range random.IntN(12) {
			if len(s.unsent) == 0 {
				size := random.Uint32N(20)
				s.unsent = append(binary.BigEndian.AppendUint32([]byte{0}, size), make([]byte, size)...)
			}
			data, s.unsent, s.sent = append(data, s.unsent[0]), s.unsent[1:], s.sent+1
			if len(s.unsent) == 0 {
				s.sent = 0
			}
		}
		switch padding := random.IntN(4); random.IntN(10) {
		case 0:
			feed(append(frame(frameData, 0, id, data), frame(frameReset, 0, id, make([]byte, 4))...))
			*s = stream{}
		case 1:
			feed(frame(frameData, flagEndStream, id, data))
			*s = stream{}
		case 4:
			feed(frame(frameData, 0, id, data))
			output := frame(frameData, 0, id, data)
			output = append(output, [][]byte{frame(frameReset, 0, id, make([]byte, 4)), frame(frameHeaders, flagEndStream, id, data)}[padding%2]...)
			for piece := range slices.Chunk(output, 1+random.IntN(len(output))) {
				ends.scan(piece, scanner.forget)
			}
			feed(frame(frameData, 0, id, []byte{0})) // It was under way.
			*s = stream{}
		case 2, 3:
			feed(frame(frameData, flagPadded, id, append(append([]byte{byte(padding)}, data...), make([]byte, padding)...)))
		default:
			feed(append(frame(frameHeaders, flagPadded, id, make([]byte, padding)), frame(frameData, 0, id, data)...))
		}
		want := 0
		for _, s := range streams {
			if s.sent > 0 {
				want += entryCost + s.sent
			}
		}
		if scanner.held != want {
			t.Fatalf("the scanner counts %d bytes, not %d", scanner.held, want)
		}
	}
}
