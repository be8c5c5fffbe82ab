package limiter

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/llmthrottle/llmthrottle/reserve"
)

// A Quota is what is known beforehand of the limits on one key.
type Quota struct {
	// Limits are ceilings. A [Reading] can lower one but never raise it. A key
	// with no limits of its own starts slowly and learns them.
	Limits []Limit
	// Rule prices calls when a token rate has to be found from refusals alone.
	Rule reserve.Rule
	// Floor, if not zero, is the tokens a minute that the provider guarantees. A
	// rate that is found from refusals never falls below it.
	Floor float64
	// WarmUp, if not zero, is for a provider that refuses sudden growth: after
	// a quiet spell the rate of calls takes this long to double.
	WarmUp time.Duration
}

// A Limit describes one pool: so much of some unit in so much time.
type Limit struct {
	// Name, such as "tpm", appears in refusals and pairs a limit with readings.
	Name string
	// Scope, if not empty, shares the pool among all keys that have a limit of
	// this Scope and Name. Each key charges it by its own Rule.
	Scope string

	Unit   Unit
	Amount float64
	Per    time.Duration // unused for InFlight
	Shape  Shape         // unused for InFlight
	Rule   reserve.Rule  // for Tokens

	// Share, if not zero, is the fraction of Amount and Burst to use.
	Share float64
	// Burst is the size of a Bucket. If it is zero, the size is Amount.
	Burst float64
	// Margin costs burst, but no throughput. It is the fraction of a Bucket left
	// standing against errors of estimate and other consumers, or the last
	// fraction of a Window, through which calls are spread evenly.
	Margin float64
	// Guard allows for transit time and clock skew at the edges of a Window or
	// Calendar period. A crowd that has waited for such an edge goes gradually. Once
	// the key has been refused, it is also added to a wait for a Bucket of Requests.
	Guard time.Duration
	// Zone is where a Calendar day starts at midnight. If it is nil, UTC.
	Zone *time.Location
	// Reported means that responses carry readings for this limit. The key then
	// takes only half of a Window until it has seen how much others have used.
	Reported bool
	// Private means that the limit is the user's own ceiling, which the
	// provider knows nothing of: readings and refusals never correct it.
	Private bool
}

// A Unit is what a pool counts.
type Unit uint8

// The units.
const (
	Requests Unit = iota + 1
	Tokens        // weighted by the limit's Rule
	InFlight      // calls admitted and not yet settled
)

// A Shape is how a pool gets its allowance back.
type Shape uint8

// The shapes.
const (
	Bucket   Shape = iota // continuously, up to Burst
	Window                // Per after each call, which is safe for a window of any phase
	Calendar              // all at once, when the clock starts a new Per
)

// maxLimits bounds the limits of one key, configured and learned.
const maxLimits = 32

// Validate reports the first mistake in q.
func (q Quota) Validate() error {
	if len(q.Limits) > maxLimits/2 {
		return fmt.Errorf("%d limits on one key; the most is %d", len(q.Limits), maxLimits/2)
	}
	if !within(q.Floor, 0, math.MaxFloat64) || q.WarmUp < 0 {
		return errors.New("a quota's Floor and WarmUp cannot be negative")
	}
	for i := range q.Limits {
		l := &q.Limits[i]
		if err := l.validate(); err != nil {
			return fmt.Errorf("limit %q: %w", l.Name, err)
		}
		for _, other := range q.Limits[:i] {
			if other.Name == l.Name && other.Scope == l.Scope {
				return fmt.Errorf("limit %q is given twice", l.Name)
			}
		}
	}
	return nil
}

func (q *Quota) equal(r *Quota) bool {
	return q.Rule == r.Rule && q.Floor == r.Floor && q.WarmUp == r.WarmUp && slices.Equal(q.Limits, r.Limits)
}

func (l *Limit) validate() error {
	const most = 1e15 // float64 counts exactly up to here
	switch {
	case l.Name == "":
		return errors.New("it needs a Name")
	case l.Unit < Requests || l.Unit > InFlight:
		return errors.New("its Unit must be Requests, Tokens or InFlight")
	case !within(l.Amount, math.SmallestNonzeroFloat64, most):
		return fmt.Errorf("its Amount is %v; it must be above zero and at most %v", l.Amount, most)
	case l.Unit != InFlight && (l.Per < time.Millisecond || l.Per > 366*day):
		return fmt.Errorf("its Per is %v; it must be from a millisecond to a year", l.Per)
	case l.Shape > Calendar:
		return errors.New("its Shape must be Bucket, Window or Calendar")
	case !within(l.Burst, 0, most):
		return fmt.Errorf("its Burst is %v; it must be from 0 to %v", l.Burst, most)
	case !within(l.Share, 0, 1) || !within(l.Margin, 0, 1):
		return errors.New("its Share and Margin must be from 0 to 1")
	case l.Guard < 0 || l.Guard > l.Per/2:
		return errors.New("its Guard must be from zero to half of Per")
	}
	return nil
}

// within is false for NaN.
func within(x, lo, hi float64) bool { return lo <= x && x <= hi }

const day = 24 * time.Hour
