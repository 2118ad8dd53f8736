// Package puzzle is the client's side of the proof of work in docs/reference/challenge.md.
package puzzle

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/bits"
	"runtime"
	"strconv"
	"strings"
)

// The fields that carry a puzzle and its solution.
const (
	Field         = "Seawall-Challenge"
	SolutionField = "Seawall-Solution"
)

const (
	parts   = 32
	hardest = 24 // bits
)

// The reasons for which Solve gives up.
var (
	ErrUnknown  = errors.New("unknown puzzle")
	ErrUnsolved = errors.New("unsolved")
)

// Solve finds for each part a nonce with which the hash begins with enough zero bits.
func Solve(ctx context.Context, puzzle string) (string, error) {
	fields := strings.Split(puzzle, ".")
	if len(fields) != 3 || fields[0] != "1" {
		return "", ErrUnknown
	}
	zeros, err := strconv.Atoi(fields[1])
	if err != nil || zeros < 1 || zeros > hardest {
		return "", ErrUnknown
	}
	message := append(make([]byte, 8), puzzle...)
	var nonces []string
	for nonce := uint32(0); len(nonces) < parts; nonce++ {
		if nonce%1024 == 0 {
			runtime.Gosched() // the other visitors and the origin may share this core
			if ctx.Err() != nil {
				return "", ErrUnsolved
			}
		}
		binary.BigEndian.PutUint32(message, uint32(len(nonces)))
		binary.BigEndian.PutUint32(message[4:], nonce)
		if sum := sha256.Sum256(message); bits.LeadingZeros32(binary.BigEndian.Uint32(sum[:])) >= zeros {
			nonces = append(nonces, strconv.FormatUint(uint64(nonce), 10))
		}
	}
	return puzzle + ":" + strings.Join(nonces, ","), nil
}
