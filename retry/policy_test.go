package retry

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v7"
	"pgregory.net/rapid"
)

// waits fails a call with v until p stops it.
func waits(p Policy, c Call, v Verdict) (all []time.Duration, stop error) {
	for now := epoch; ; {
		d, stop := p.Next(&c, v, now)
		if stop != nil {
			return all, stop
		}
		all, now = append(all, d), now.Add(d)
	}
}

var transient = Verdict{Kind: Transient}

func TestZeroPolicyDoublesFromHalfASecond(t *testing.T) {
	got, stop := waits(Policy{}, Call{}, transient)
	if len(got) != 5 || !errors.Is(stop, ErrAttempts) {
		t.Fatalf("waited %v, then %v", got, stop)
	}
	for i, d := range got {
		if centre := 500 * time.Millisecond << i; d < centre*2/3-1 || d > centre*4/3 {
			t.Errorf("wait %d is %v, want within a third of %v", i, d, centre)
		}
	}
}

func TestWaitsStayBetweenFloorAndCap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		initial := time.Duration(rapid.Int64Range(1000, math.MaxInt64).Draw(t, "initial"))
		limit := time.Duration(rapid.Int64Range(int64(initial), math.MaxInt64).Draw(t, "cap"))
		p := Policy{Attempts: 200, MaxElapsed: math.MaxInt64, Initial: initial, MaxInterval: limit, Jitter: Seeded(1)}
		got, _ := waits(p, Call{}, transient)
		for _, d := range got {
			if d < min(initial, longest)/2 || d > limit {
				t.Fatalf("waited %v", d)
			}
		}
	})
}

func TestAHintIsAMinimum(t *testing.T) {
	p := Policy{MaxInterval: time.Second, Jitter: Seeded(1)}
	got, stop := waits(p, Call{}, Verdict{Throttle, 90 * time.Second})
	if len(got) != 3 || !errors.Is(stop, ErrTime) || got[0] == got[1] {
		t.Fatalf("waited %v, then %v", got, stop)
	}
	if slices.Min(got) < 90*time.Second || slices.Max(got) > 100*time.Second {
		t.Errorf("waited %v", got)
	}
	if got, _ := waits(Policy{}, Call{}, Verdict{Throttle, time.Millisecond}); slices.Min(got) < 300*time.Millisecond {
		t.Errorf("a tiny hint made a tight loop: %v", got)
	}
}

func TestWhyACallStops(t *testing.T) {
	soon := epoch.Add(10*time.Second + time.Millisecond)
	for name, c := range map[string]struct {
		p       Policy
		call    Call
		v       Verdict
		retries int
		want    error
	}{
		"final":          {v: Verdict{Kind: Final}, want: ErrFinal},
		"too large":      {v: Verdict{TooLarge, time.Second}, want: ErrFinal},
		"exhausted":      {v: Verdict{Exhausted, time.Second}, want: ErrFinal},
		"unknown":        {v: Verdict{Kind: Unknown}, want: ErrOutcomeUnknown},
		"unknown, safe":  {call: Call{Safe: true}, v: Verdict{Kind: Unknown}, retries: 5, want: ErrAttempts},
		"one attempt":    {p: Policy{Attempts: 1}, v: transient, want: ErrAttempts},
		"huge hint":      {v: Verdict{Throttle, math.MaxInt64}, want: ErrTime},
		"hint too late":  {call: Call{Deadline: soon}, v: Verdict{Throttle, 11 * time.Second}, want: ErrTime},
		"hint just fits": {call: Call{Deadline: soon}, v: Verdict{Throttle, 10 * time.Second}, retries: 1, want: ErrTime},
		"total time":     {p: Policy{MaxElapsed: 900 * time.Millisecond}, v: transient, retries: 1, want: ErrTime},
		"budget":         {p: Policy{Budget: &Budget{PerSecond: 0.01, Burst: 2}}, v: transient, retries: 2, want: ErrBudget},
	} {
		if got, stop := waits(c.p, c.call, c.v); len(got) != c.retries || !errors.Is(stop, c.want) {
			t.Errorf("%s: waited %v, then %v; want %d retries, then %v", name, got, stop, c.retries, c.want)
		}
	}
}

func TestTimeInAQueueIsNotRetryTime(t *testing.T) {
	var p Policy
	var c Call
	_, _ = p.Next(&c, transient, epoch)
	c.Exclude(time.Hour)
	if _, stop := p.Next(&c, transient, epoch.Add(time.Hour)); stop != nil {
		t.Error(stop)
	}
}

// minutes is a curve of so many waits of a minute.
type minutes int

func (*minutes) Reset() {}

func (m *minutes) NextBackOff() time.Duration {
	if *m--; *m < 0 {
		return backoff.Stop
	}
	return time.Minute
}

func TestOwnBackOff(t *testing.T) {
	p := Policy{BackOff: func() backoff.BackOff { return new(minutes(2)) }}
	if got, stop := waits(p, Call{}, transient); !slices.Equal(got, []time.Duration{time.Minute, time.Minute}) || !errors.Is(stop, ErrAttempts) {
		t.Errorf("waited %v, then %v", got, stop)
	}
	p.MaxInterval = time.Second
	if got, _ := waits(p, Call{}, transient); slices.Max(got) != time.Second {
		t.Errorf("capped, waited %v", got)
	}
}

func TestSameSeedSameWaits(t *testing.T) {
	run := func(seed uint64) []time.Duration {
		got, _ := waits(Policy{Jitter: Seeded(seed)}, Call{}, transient)
		return got
	}
	if a, b, c := run(1), run(1), run(2); !slices.Equal(a, b) || slices.Equal(a, c) {
		t.Errorf("seeds 1, 1 and 2 gave %v, %v and %v", a, b, c)
	}
}

func TestValidate(t *testing.T) {
	for _, p := range []Policy{
		{Attempts: -1}, {Initial: -1}, {MaxElapsed: -1}, {Initial: 2, MaxInterval: 1},
		{Budget: &Budget{Burst: -1}}, {Budget: &Budget{PerSuccess: math.NaN()}},
	} {
		if p.Validate() == nil {
			t.Errorf("%+v passed", p)
		}
	}
}
