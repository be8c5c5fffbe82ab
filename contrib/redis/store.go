// Package redis keeps the ledger of a fleet in Redis 7 or Valkey, so that all
// replicas of a program keep to one quota. It works with a single server, Sentinel
// and Cluster.
//
// Each exchange is one Lua script, on the server's clock and without locks.
// docs/fleet.md says what each failure does, and gives the stored format.
package redis

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed" // the script
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"

	goredis "github.com/redis/go-redis/v9"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/limiter/store"
)

//go:embed exchange.lua
var source string

var script = goredis.NewScript(source)

// version names the stored format. It is also the hash tag that keeps a ledger in
// one slot of a cluster, since one call can draw on any of its pools.
const version = "{v1}"

// A Store is a [limiter.Store] in Redis. It is safe for concurrent use.
type Store struct {
	client goredis.UniversalClient
	prefix string // of every key and channel
}

var _ limiter.Store = (*Store)(nil)

// NewStore returns a Store whose keys and channels start with prefix, or with
// "llmthrottle" if that is empty. Replicas share a quota if they share a prefix.
//
// It does not connect, so a program can start while Redis is down. The client
// stays the caller's, to close after the limiter, and needs no special options.
func NewStore(client goredis.UniversalClient, prefix string) *Store {
	return &Store{client: client, prefix: cmp.Or(prefix, "llmthrottle") + ":" + version + ":"}
}

// Punctual reports whether Exchange returns by its context's deadline; see [limiter.Store].
// It does with a client for one server or Sentinel that has ContextTimeoutEnabled, and
// no callbacks to wait for when it connects.
func (s *Store) Punctual() bool {
	c, ok := s.client.(*goredis.Client)
	if !ok {
		return false
	}
	o := c.Options()
	return o.ContextTimeoutEnabled && o.ReadTimeout >= 0 && o.WriteTimeout >= 0 && o.OnConnect == nil &&
		o.CredentialsProvider == nil && o.CredentialsProviderContext == nil && o.StreamingCredentialsProvider == nil
}

// Exchange implements [limiter.Store].
func (s *Store) Exchange(ctx context.Context, b *store.Batch) (*store.Reply, error) {
	keys := make([]string, 0, 1+len(b.Pools)+len(b.Keys))
	keys = append(keys, s.replyKey(b))
	for i := range b.Pools {
		keys = append(keys, s.key("pool:", b.Pools[i].ID))
	}
	for _, k := range b.Keys {
		keys = append(keys, s.key("pause:", k.ID))
	}
	// Run falls back to EVAL if the server has lost the script.
	packed, err := script.Run(ctx, s.client, keys, packBatch(b)).Text()
	var reply *store.Reply
	if err == nil {
		reply, err = unpackReply(b, unpacker(packed))
	}
	if err != nil {
		return nil, fmt.Errorf("llmthrottle: redis: %w", err)
	}
	return reply, nil
}

// key hashes id, which holds whatever a user has named a key.
func (s *Store) key(kind, id string) string {
	sum := sha256.Sum256(append(make([]byte, 0, 256), id...))
	return s.prefix + kind + string(hex.AppendEncode(make([]byte, 0, 32), sum[:16]))
}

func (s *Store) replyKey(b *store.Batch) string {
	id := append(appendReplica(make([]byte, 0, 40), b.Replica), ':')
	return s.prefix + "reply:" + string(strconv.AppendUint(id, b.Stream, 10))
}

// appendReplica appends a replica's name, which is sixteen hex digits.
func appendReplica(b []byte, replica uint64) []byte {
	return hex.AppendEncode(b, binary.BigEndian.AppendUint64(make([]byte, 0, 8), replica))
}
