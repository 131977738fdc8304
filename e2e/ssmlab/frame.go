package ssmlab

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"
)

// The types of a frame, and of its payload.
const (
	fromClient    = "input_stream_data"
	fromAgent     = "output_stream_data"
	acknowledge   = "acknowledge"
	channelClosed = "channel_closed"

	payloadData              = 1
	payloadHandshakeRequest  = 5
	payloadHandshakeResponse = 6
	payloadHandshakeComplete = 7
	payloadFlag              = 10

	flagEndSession    = 2
	flagCannotConnect = 3
)

// A frame is one binary message of the data channel.
type frame struct {
	kind        string
	sequence    int64
	id          [16]byte // with its halves swapped, as it is sent
	payloadType uint32
	payload     []byte
}

type header struct {
	Length        uint32 // without PayloadLength
	Kind          [32]byte
	Version       uint32
	Millis        uint64
	Sequence      int64
	Flags         uint64
	ID            [16]byte
	Digest        [sha256.Size]byte
	PayloadType   uint32
	PayloadLength uint32
}

func (f frame) encode() []byte {
	h := header{
		Length: uint32(binary.Size(header{}) - 4), Version: 1, Millis: uint64(time.Now().UnixMilli()), Sequence: f.sequence,
		Digest: sha256.Sum256(f.payload), PayloadType: f.payloadType, PayloadLength: uint32(len(f.payload)),
	}
	copy(h.Kind[:], fmt.Sprintf("%-32s", f.kind))
	rand.Read(h.ID[:])
	encoded, _ := binary.Append(nil, binary.BigEndian, h)
	return append(encoded, f.payload...)
}

func decodeFrame(data []byte) (frame, error) {
	var h header
	n, err := binary.Decode(data, binary.BigEndian, &h)
	if err != nil {
		return frame{}, err
	}
	if sha256.Sum256(data[n:]) != h.Digest {
		return frame{}, errors.New("the frame has a wrong digest")
	}
	return frame{strings.Trim(string(h.Kind[:]), " \x00"), h.Sequence, h.ID, h.PayloadType, data[n:]}, nil
}

func (f frame) uuid() string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", f.id[8:12], f.id[12:14], f.id[14:], f.id[:2], f.id[2:8])
}
