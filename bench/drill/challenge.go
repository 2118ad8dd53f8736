package drill

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/bits"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// The client's side of docs/challenge.md.
const (
	puzzleField   = "Seawall-Challenge"
	solutionField = "Seawall-Solution"
	puzzleParts   = 32
	hardestPuzzle = 24 // bits
	// A newcomer gives up on a puzzle after so long.
	solvingTime = 10 * time.Second
)

var (
	errOddPuzzle = errors.New("unknown puzzle")
	errUnsolved  = errors.New("unsolved")
)

// passChallenge does what the challenge's page has a browser do: it solves the puzzle, hands
// the solution in, checks that the pass comes back, and loads target again. It returns when
// the solution was found.
func (v *visitor) passChallenge(ctx context.Context, target, puzzle string) (solved time.Time, err error) {
	solving, cancel := context.WithTimeout(ctx, solvingTime)
	defer cancel()
	solution, err := solve(solving, puzzle)
	if solved = time.Now(); err != nil {
		return solved, err
	}
	deadline := solved.Add(Patience)
	for _, value := range []string{solution, "check"} {
		reply, _, err := v.ask(ctx, openHead(http.MethodHead, target)+solutionField+": "+value+"\r\n", deadline)
		if err != nil {
			return solved, err
		}
		if reply.StatusCode != http.StatusNoContent {
			return solved, refusal{status: reply.StatusCode}
		}
		for _, cookie := range reply.Cookies() {
			v.fields += "Cookie: " + cookie.Name + "=" + cookie.Value + "\r\n"
		}
	}
	return solved, v.visit(ctx, target, deadline)
}

// solve finds for each part a nonce with which the hash begins with enough zero bits.
func solve(ctx context.Context, puzzle string) (string, error) {
	fields := strings.Split(puzzle, ".")
	if len(fields) != 3 || fields[0] != "1" {
		return "", errOddPuzzle
	}
	zeros, err := strconv.Atoi(fields[1])
	if err != nil || zeros < 1 || zeros > hardestPuzzle {
		return "", errOddPuzzle
	}
	message := append(make([]byte, 8), puzzle...)
	var nonces []string
	for nonce := uint32(0); len(nonces) < puzzleParts; nonce++ {
		if nonce%1024 == 0 {
			// The other visitors and the origin may share this core.
			if runtime.Gosched(); ctx.Err() != nil {
				return "", errUnsolved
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
