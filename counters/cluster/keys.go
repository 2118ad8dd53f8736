package cluster

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"seawall/counters"
)

const (
	layoutVersion = "v1"
	// Keys fall into this many hash tags, so that one script can serve many of them in a Redis Cluster.
	keyGroups = 64
)

// keyspace is the prefix and the layout's version.
type keyspace string

// CheckPrefix reports a prefix that cannot begin a Redis key.
func CheckPrefix(prefix string) error {
	if strings.ContainsAny(prefix, "{}") {
		return errors.New("a Redis prefix cannot hold { or }, which Redis Cluster reads as a hash tag")
	}
	return nil
}

func newKeyspace(prefix string) keyspace { return keyspace(prefix + ":" + layoutVersion + ":") }

// groupOf is part of the stored layout: every node must put a key in the same group.
func groupOf(k counters.Key) int {
	b := k.Bytes()
	return int(xxhash.Sum64(b[:]) % keyGroups)
}

func (ks keyspace) control(name string) string { return string(ks) + "{control}:" + name }

func (ks keyspace) grouped(group int, name string) string {
	return string(ks) + "{" + strconv.Itoa(group) + "}:" + name
}

func (ks keyspace) count(r *counters.Report) string {
	var series [8]byte
	binary.BigEndian.PutUint64(series[:], r.Series)
	key := r.Key.Bytes()
	b := append(make([]byte, 0, 128), ks...)
	b = strconv.AppendInt(append(b, '{'), int64(groupOf(r.Key)), 10)
	b = append(append(b, "}:count:"...), r.Name...)
	b = hex.AppendEncode(append(b, ':'), series[:])
	return string(hex.AppendEncode(append(b, ':'), key[:]))
}

func hexKey(k counters.Key) string {
	b := k.Bytes()
	return hex.EncodeToString(b[:])
}
