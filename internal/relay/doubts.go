package relay

import (
	"hash/maphash"
	"maps"
	"net/http"
	"sync"
	"time"
)

// Doubts remembers requests that may have run, and must not run twice. When its own
// timeout ends an attempt, a stainless SDK sends the request again whatever it is told.
// The zero value is ready to use.
type Doubts struct {
	mu    sync.Mutex
	since map[uint64]time.Time // by the hash of the body
	swept int                  // how many the last sweep kept
}

const doubtLife = time.Minute // an SDK retries within seconds

var doubtSeed = maphash.MakeSeed()

// Add records that nobody knows what became of a request with the given body.
func (d *Doubts) Add(req *http.Request, body []byte, now time.Time) {
	if sdkOf(req) != stainless {
		return
	}
	id := maphash.Bytes(doubtSeed, body)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.since == nil {
		d.since = make(map[uint64]time.Time)
	}
	if len(d.since) > 2*d.swept {
		maps.DeleteFunc(d.since, func(_ uint64, t time.Time) bool { return now.Sub(t) > doubtLife })
		d.swept = len(d.since)
	}
	d.since[id] = now
}

// Repeats reports whether a request is an SDK's own retry of one that was added.
func (d *Doubts) Repeats(req *http.Request, body []byte, now time.Time) bool {
	if count := req.Header.Get("X-Stainless-Retry-Count"); count == "" || count == "0" {
		return false
	}
	id := maphash.Bytes(doubtSeed, body)
	d.mu.Lock()
	defer d.mu.Unlock()
	since, ok := d.since[id]
	return ok && now.Sub(since) <= doubtLife
}
