// Package store defines what a limiter and a shared ledger say to each other, for
// those who implement limiter.Store. [Memory] is the reference implementation,
// and package storetest checks that another decides as it does.
package store

import "time"

// A Batch is all that a replica has to tell and ask about some pools. A store
// applies it in one atomic step, at its own time, in the order of its fields.
type Batch struct {
	// A Replica has one batch of each Stream on its way at a time, with a rising
	// Seq. A batch whose Seq arrives again within twelve Leases changes nothing and
	// gets the same reply. One that has been overtaken is an error. All three are
	// from 1 to 1<<53.
	Replica, Stream, Seq uint64
	// Lease is how long the slots of a silent replica count. Its claims last a
	// tenth of a Lease beyond their wait, or beyond one Lease if that is sooner,
	// and it counts in [Reply.Replicas] for twelve.
	Lease time.Duration

	Pools []Pool
	Keys  []Key
	Asks  []Ask // in order of precedence
}

// A Kind is the way in which a pool gets back what was used.
type Kind uint8

// The kinds.
const (
	Bucket   Kind = iota // at Rate
	Window               // Span and Guard after it was taken
	Calendar             // Guard after the period ends
	Slots                // when the replica says that it holds less
)

// A Pool describes a pool, and what the replica has done to it. Naming a pool
// drops the replica's claim on it, which a refused [Ask] then makes again.
type Pool struct {
	ID   string
	Kind Kind // always the same for one ID
	Size float64

	Rate        float64       // what a Bucket regains in a second
	Span, Guard time.Duration // of a Window or Calendar
	End         time.Time     // of the current Calendar period

	// Held is what the replica's calls in flight hold. For Slots that is all that
	// it uses, and other kinds have Changes.
	Held    float64
	Changes []Change
	// Correction is added to a Bucket if its Corrected is still Known.Corrected, so
	// that replicas which read the same headers correct for them once.
	Correction float64

	// Known is the replica's own copy. A store that lacks the pool, or has granted
	// less, has lost its state: it takes over the sums, and raises Used to the
	// copy's. Slots are not raised, but kept free for a third of a Lease.
	Known State
	// Ages divides the copy of a Window among the sixteenths of its Span, the latest
	// first. What is raised is divided in the same way, or taken now if all are zero.
	Ages [16]float64
	// Rejoin raises Used in the same way, after the replica has been cut off.
	Rejoin bool
}

// A State is the level of a pool.
type State struct {
	Used      float64
	Held      float64 // by the replicas in [Reply.Replicas], as each last said or was granted
	Granted   float64 // the sum of all that asks have taken
	Corrected float64 // the sum of all corrections
}

// A Change adds Amount, which may be negative, to what was granted at the
// [Reply.Time] Taken, or was taken then by a replica that was cut off. If Taken is
// zero or its window has passed, a charge is made now. A refund of more than is
// recorded for that time comes from what was taken later.
type Change struct {
	Taken  time.Time
	Amount float64
}

// A Key names a key, and pauses it for every replica if Pause is positive.
type Key struct {
	ID    string
	Pause time.Duration
}

// An Ask is the admission of one call to all of its pools or none.
//
// It must leave room for the claims that have a lower Rank, or the same and an
// earlier Since, judged by the Size and Need that they gave. If it lacks a pool it
// leaves a claim on it, and later asks in the batch that draw on it are refused.
type Ask struct {
	Key   int // in Batch.Keys
	Draws []Draw
	Rank  int
	Since time.Time // the Reply.Time of its first refusal, or zero
	Once  bool      // the call will not wait, so it leaves no claim
}

// A Draw takes Amount from a pool that has room for Need, or is whole.
type Draw struct {
	Pool         int // in Batch.Pools
	Amount, Need float64
}

// A Reply answers a Batch. Its slices parallel those of the batch.
type Reply struct {
	Time     time.Time
	Replicas int // that have lately named the busiest of these pools
	Pools    []State
	Paused   []time.Duration // for how much longer
	Answers  []Answer
}

// An Answer is a grant, or a time to ask again.
type Answer struct {
	Granted bool
	// Wait is the ask's longest wait for any pool, in whole microseconds, and Lacks
	// is that pool's index. The wait for Slots is half a Lease. Both are zero if
	// the key is paused, or the ask is behind an earlier one.
	Wait  time.Duration
	Lacks int
}
