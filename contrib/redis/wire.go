package redis

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter/store"
)

// A packer writes what the script reads with struct.unpack.
type packer []byte

func (p packer) count(n int) packer { return binary.LittleEndian.AppendUint32(p, uint32(n)) }

func (p packer) flag(set bool) packer {
	if set {
		return append(p, 1)
	}
	return append(p, 0)
}

func (p packer) numbers(xs ...float64) packer {
	for _, x := range xs {
		p = binary.LittleEndian.AppendUint64(p, math.Float64bits(x))
	}
	return p
}

func micros(d time.Duration) float64 { return float64(d.Microseconds()) }

func unixMicros(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMicro())
}

// A demand sums up the asks on one pool, so that the script can grant them all
// without reading them: peak is the room that it takes for each to fit in turn.
type demand struct{ total, peak float64 }

func packBatch(b *store.Batch) []byte {
	demands := make([]demand, len(b.Pools))
	for i := range b.Asks {
		for _, d := range b.Asks[i].Draws {
			sum := &demands[d.Pool]
			sum.peak = max(sum.peak, sum.total+min(d.Need, b.Pools[d.Pool].Size))
			sum.total += d.Amount
		}
	}
	logs := false
	for i := range b.Pools {
		logs = logs || b.Pools[i].Kind == store.Window || b.Pools[i].Kind == store.Calendar
	}

	p := packer(appendReplica(make([]byte, 0, 64+160*len(b.Pools)+72*len(b.Asks)), b.Replica))
	p = p.numbers(float64(b.Stream), float64(b.Seq), micros(b.Lease)).flag(logs).count(len(b.Pools))
	for i := range b.Pools {
		p = p.pool(&b.Pools[i], demands[i])
	}
	for _, k := range b.Keys {
		p = p.numbers(micros(k.Pause))
	}
	for i := range b.Asks {
		a := &b.Asks[i]
		p = p.count(a.Key).numbers(float64(a.Rank), unixMicros(a.Since)).flag(a.Once).count(len(a.Draws))
		for _, d := range a.Draws {
			p = p.count(d.Pool).numbers(d.Amount, d.Need)
		}
	}
	return p
}

func (p packer) pool(u *store.Pool, d demand) packer {
	p = append(p, byte(u.Kind)).flag(u.Rejoin).numbers(
		u.Size, u.Rate, micros(u.Span), micros(u.Guard), unixMicros(u.End), u.Held, u.Correction,
		u.Known.Used, u.Known.Granted, u.Known.Corrected, d.total, d.peak)
	// As digits, which Redis would take longer to write than to run the rest.
	digits := strconv.AppendInt(make([]byte, 0, 20), ttl(u, d).Milliseconds(), 10)
	p = append(append(p, byte(len(digits))), digits...)
	if u.Ages == [len(u.Ages)]float64{} {
		p = append(p, 0)
	} else {
		p = append(p, byte(8*len(u.Ages))).numbers(u.Ages[:]...)
	}
	p = p.count(len(u.Changes))
	for _, c := range u.Changes {
		p = p.numbers(unixMicros(c.Taken), c.Amount)
	}
	return p
}

// ttl is how long to keep a pool that nobody names: until it is whole again, with
// time to spare.
func ttl(p *store.Pool, d demand) time.Duration {
	const spare, longest = 10 * time.Minute, 3 * 366 * 24 * time.Hour
	if p.Kind != store.Bucket {
		return 2*p.Span + spare
	}
	refill := (max(p.Size, p.Known.Used) + d.total) / p.Rate
	return time.Duration(min(refill, longest.Seconds())*float64(time.Second)) + spare
}

// An unpacker reads what the script writes with struct.pack.
type unpacker []byte

func (u *unpacker) count() int {
	n := binary.LittleEndian.Uint32(*u)
	*u = (*u)[4:]
	return int(n)
}

func (u *unpacker) number() float64 {
	x := math.Float64frombits(binary.LittleEndian.Uint64(*u))
	*u = (*u)[8:]
	return x
}

func (u *unpacker) duration() time.Duration { return time.Duration(u.number()) * time.Microsecond }

var errBadReply = errors.New("the script's reply does not match the batch")

func unpackReply(b *store.Batch, u unpacker) (*store.Reply, error) {
	const header, state, pause, refusal = 20, 32, 8, 16
	if rest := len(u) - header - state*len(b.Pools) - pause*len(b.Keys); rest < 0 || rest%refusal != 0 || u.number() != float64(b.Seq) {
		return nil, errBadReply
	}
	r := &store.Reply{
		Time: time.UnixMicro(int64(u.number())), Replicas: u.count(),
		Pools:   make([]store.State, len(b.Pools)),
		Paused:  make([]time.Duration, len(b.Keys)),
		Answers: make([]store.Answer, len(b.Asks)),
	}
	for i := range r.Pools {
		r.Pools[i] = store.State{Used: u.number(), Held: u.number(), Granted: u.number(), Corrected: u.number()}
	}
	for i := range r.Paused {
		r.Paused[i] = u.duration()
	}
	for i := range r.Answers {
		r.Answers[i].Granted = true
	}
	for len(u) > 0 {
		i := u.count()
		if uint(i) >= uint(len(r.Answers)) {
			return nil, errBadReply
		}
		r.Answers[i] = store.Answer{Wait: u.duration(), Lacks: u.count()}
	}
	return r, nil
}
