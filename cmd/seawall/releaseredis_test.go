package main

import (
	encoding "encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// redisRecording is the release's keys by value, since Redis's own dumps depend on its version.
type redisRecording struct {
	recording
	Keys []recordedKey
}

// recordedKey is a string, a hash or a stream. A Life of zero is for ever.
type recordedKey struct {
	Name    string
	Life    time.Duration     `json:",omitzero"`
	Value   []byte            `json:",omitzero"`
	Fields  map[string]string `json:",omitzero"`
	Entries []map[string]any  `json:",omitzero"`
}

func connectRedis(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: patience})
	t.Cleanup(func() { client.Close() })
	return client
}

// recordKeys leaves out the heartbeats and the probes, which last for moments.
func recordKeys(t *testing.T, client *redis.Client) (keys []recordedKey) {
	ctx := t.Context()
	for _, name := range slices.Sorted(slices.Values(must(client.Keys(ctx, "*").Result()))) {
		key := recordedKey{Name: name, Life: max(0, must(client.PTTL(ctx, name).Result()))}
		switch kind := must(client.Type(ctx, name).Result()); {
		case kind == "none" || key.Life > 0 && key.Life < time.Minute:
			continue
		case kind == "string":
			key.Value = must(client.Get(ctx, name).Bytes())
		case kind == "hash":
			key.Fields = must(client.HGetAll(ctx, name).Result())
		case kind == "stream":
			for _, entry := range must(client.XRange(ctx, name, "-", "+").Result()) {
				key.Entries = append(key.Entries, entry.Values)
			}
		default:
			t.Fatalf("cannot record %s, which is a %s", name, kind)
		}
		keys = append(keys, key)
	}
	return keys
}

// postpone moves the times in a key of layout v1 by some microseconds, since Redis's clock cannot be set back.
func (k *recordedKey) postpone(by int64) {
	switch {
	case strings.Contains(k.Name, "}:count:"):
		// A count begins with two doubles: when it was written, and its window's start or when its bucket is full.
		for field := range slices.Chunk(k.Value[:16], 8) {
			at := math.Float64frombits(encoding.LittleEndian.Uint64(field))
			encoding.LittleEndian.PutUint64(field, math.Float64bits(at+float64(by)))
		}
	case strings.HasSuffix(k.Name, "}:changes"):
		for id, record := range k.Fields {
			if id != "revision" {
				k.Fields[id] = postponeChange(record, by)
			}
		}
	case strings.HasSuffix(k.Name, "}:bans"):
		for _, entry := range k.Entries {
			entry["e"] = postponeBan(entry["e"].(string), by)
		}
	}
}

func postponeChange(record string, by int64) string {
	parts := strings.SplitN(record, " ", 3)
	for i := range 2 { // its version and its end
		if at := must(strconv.ParseInt(parts[i], 10, 64)); at != 0 {
			parts[i] = fmt.Sprintf("%016d", at+by)
		}
	}
	return strings.Join(parts, " ")
}

func postponeBan(entry string, by int64) string {
	var ban map[string]json.RawMessage
	if err := json.Unmarshal([]byte(entry), &ban); err != nil {
		panic(err)
	}
	if until, isBan := ban["until"]; isBan {
		ban["until"] = strconv.AppendInt(nil, must(strconv.ParseInt(string(until), 10, 64))+by, 10)
	}
	return string(must(json.Marshal(ban)))
}

func (k *recordedKey) restore(t *testing.T, client *redis.Client) {
	ctx := t.Context()
	if k.Value != nil {
		must(client.Set(ctx, k.Name, k.Value, 0).Result())
	}
	if k.Fields != nil {
		must(client.HSet(ctx, k.Name, k.Fields).Result())
	}
	for _, entry := range k.Entries {
		must(client.XAdd(ctx, &redis.XAddArgs{Stream: k.Name, Values: entry}).Result())
	}
	if k.Life > 0 {
		must(client.PExpire(ctx, k.Name, k.Life).Result())
	}
}

func TestTheReleasesRedisKeysOpenWhole(t *testing.T) {
	t.Parallel()
	recorded, server := decodePinned[redisRecording]("redis.json"), startRedis(t)
	client, age := connectRedis(t, server.addr), time.Since(recorded.At)
	for _, key := range recorded.Keys {
		key.postpone(age.Microseconds())
		key.restore(t, client)
	}
	p := startWithPinnedPolicy(t, binary, says(t, ""), "--redis", "redis://"+server.addr, "--secret-file", pinned+"state/secret.v1", "--dry-run")
	awaitNodes(t, &configured{process: p})
	wantChangesInForce(t, p)
	wantCountsFromRedis(t, p, recorded.Cookies)
	wantBalances(t, p)
}
