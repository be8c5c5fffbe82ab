package providers

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
)

// A Header describes the response headers that report on one limit.
type Header struct {
	// Name is that of the limit, as in a [Quota]: "rpm", "input_tpm" and so on.
	Name string
	// Pattern is the name of the headers, with a * for "limit", "remaining" and "reset".
	Pattern string
	// Per, if not zero, is the period covered, where that is not Name's.
	Per time.Duration
	// Vague means that the headers may cover another period than Name's, or not a
	// bucket at all. Their reset, the time until the pool is full, tells which.
	Vague bool
	// Rounding is how far the remaining amount may be from the truth, either way.
	Rounding float64
	// NoRemaining means that only the limit can be trusted.
	NoRemaining bool
	// Prefix, such as "project_", sets the limit apart from one of the same Name.
	Prefix string

	dimension                       dimension
	limit, remaining, reset, period string
}

func (h *Header) prepare() error {
	d, ok := dimensionNamed(h.Name)
	if !ok || d.measure == inFlight || strings.Count(h.Pattern, "*") != 1 || h.Per < 0 {
		return fmt.Errorf("the Header %q needs a Name such as rpm or tpm, and one * in its Pattern", h.Pattern)
	}
	h.dimension = d.over(cmp.Or(h.Per, d.per))
	name := func(part string) string { return http.CanonicalHeaderKey(strings.Replace(h.Pattern, "*", part, 1)) }
	h.limit, h.remaining, h.reset, h.period = name("limit"), name("remaining"), name("reset"), name("renewalperiod")
	return nil
}

// Readings appends to dst what the headers of a response say about the entry's
// limits. A header that is missing, negative or unreadable says nothing, and
// neither does a reply from a cache or from a spillover deployment.
func (e *Entry) Readings(dst []limiter.Reading, h http.Header, now time.Time) []limiter.Reading {
	var sent time.Time
	for i := range e.Provider.Headers {
		spec := &e.Provider.Headers[i]
		amount, remaining := quantity(first(h, spec.limit)), quantity(first(h, spec.remaining))
		if amount <= 0 && remaining < 0 || amount == 0 {
			continue
		}
		if sent.IsZero() {
			if fromCache(h) || spilled(h) {
				return dst
			}
			sent = sentAt(h, now)
		}
		from := len(dst)
		dst = e.appendReading(dst, spec, h, max(amount, 0), remaining, sent)
		const stale = 10 * time.Minute // beyond any clock's error, so a recording
		if spec.NoRemaining || now.Sub(sent) > stale {
			for i := from; i < len(dst); i++ {
				dst[i].Remaining = -1
			}
		}
	}
	return dst
}

func (e *Entry) appendReading(dst []limiter.Reading, spec *Header, h http.Header, amount, remaining float64, sent time.Time) []limiter.Reading {
	d, bucket := spec.dimension, true
	reset, precision := parseReset(first(h, spec.reset), sent)
	if period := quantity(first(h, spec.period)); period >= 1 && period <= day.Seconds() {
		d = d.over(time.Duration(period) * time.Second)
	} else if used := amount - remaining; spec.Vague && used > 0 && used <= amount && reset > 0 {
		var per time.Duration
		per, bucket = impliedPeriod(amount, used, reset, precision)
		bucket = bucket || len(e.Provider.Reports) > 0 // the provider is known to keep buckets
		if reset > 2*per && !bucket {
			per = longPeriod(reset)
		}
		d = d.over(per)
	}
	if e.pools[d.measure].Shape == limiter.Window {
		if precision == time.Second {
			reset = 0 // Azure's bare numbers are seconds on some days and milliseconds on others
		}
		if burst := e.pools[requests].Burst; d.measure == requests && burst > 0 {
			// This may be what is left of a short window.
			if amount == 0 {
				return dst
			} else if remaining <= amount*burst.Seconds()/d.per.Seconds() && d.per > burst {
				remaining = -1
			}
		}
	}
	if amount > 0 {
		remaining = min(remaining, amount)
	}

	l := e.limit(d, amount)
	l.Name, l.Reported = spec.Prefix+l.Name, !spec.NoRemaining
	if !bucket && e.Quota.Shape == "" {
		l.Shape = limiter.Window
		l = withSlack(l)
	}
	dst = append(dst, limiter.Reading{Limit: l, Remaining: remaining, Rounding: spec.Rounding, Reset: min(reset, 2*d.per)})
	for _, short := range e.shortWindows(d, &l) {
		if short.Name != "" {
			dst = append(dst, limiter.Reading{Limit: short, Remaining: -1})
		}
	}
	return dst
}

// impliedPeriod returns the period of a bucket that takes reset to regain used.
// If neither a minute nor a day fits, the pool is no bucket.
func impliedPeriod(amount, used float64, reset, precision time.Duration) (per time.Duration, bucket bool) {
	// What is left is rounded down, so up to one less may have been used.
	fits := func(per time.Duration, least float64) bool {
		each, slack := per.Seconds()/amount, precision.Seconds()+0.002*reset.Seconds()
		return reset.Seconds() >= least*each-slack && reset.Seconds() <= used*each+slack
	}
	inDebt := used == amount && reset > time.Minute && reset < 5*time.Minute
	if fits(time.Minute, used-1) || inDebt {
		return time.Minute, true
	}
	// To take a minute's limit for a day's would be ruinous. A reset within a
	// minute could be that of a window, so it must fit a day to the millisecond.
	exact := precision < time.Second && reset%time.Second != 0 && math.Abs(used*day.Seconds()/amount-reset.Seconds()) <= 0.002
	if exact || reset > time.Minute+time.Second && fits(day, max(used-1, 1)) {
		return day, true
	}
	return time.Minute, false
}

func longPeriod(reset time.Duration) time.Duration {
	if reset <= time.Hour {
		return time.Hour
	}
	return day
}

// quantity returns the number that is the whole of s, or -1.
func quantity(s string) float64 {
	if s == "" || s[0]-'0' > 9 {
		return -1
	}
	const most = 1e15
	if n, err := strconv.Atoi(s); err == nil && float64(n) <= most { // the usual case, and the quicker
		return float64(n)
	}
	if n, err := strconv.ParseFloat(s, 64); err == nil && n <= most {
		return n
	}
	return -1
}

// parseReset reads a Go duration, an RFC 3339 time, seconds, or seconds or
// milliseconds since 1970. It returns zero for anything else, and for the past.
func parseReset(s string, sent time.Time) (reset, precision time.Duration) {
	if s == "" {
		return 0, 0
	}
	var at time.Time
	if last := s[len(s)-1]; last == 's' || last == 'm' || last == 'h' {
		reset, _ = time.ParseDuration(s) // zero if unreadable
		return max(reset, 0), 2 * time.Millisecond
	} else if strings.Contains(s, "T") {
		at, _ = time.Parse(time.RFC3339, s) // long ago if unreadable
	} else {
		switch n := quantity(s); {
		case n >= 9e11: // 1998, since fake clocks start in 2000
			at = time.UnixMilli(int64(n))
		case n >= 9e8:
			at = time.Unix(int64(n), 0)
		case n != math.Trunc(n):
			return time.Duration(n * 1e9), 2 * time.Millisecond
		default:
			return time.Duration(max(n, 0)) * time.Second, time.Second
		}
	}
	return max(at.Sub(sent), 0), 2 * time.Second
}

// sentAt returns the time by the server's clock, against which its resets are set.
func sentAt(h http.Header, now time.Time) time.Time {
	if date := first(h, "Date"); date != "" {
		if t, err := time.Parse(http.TimeFormat, date); err == nil {
			return t
		}
	}
	return now
}

func fromCache(h http.Header) bool {
	for _, name := range [...]string{"X-Cache", "Cf-Cache-Status", "Cf-Aig-Cache-Status", "Helicone-Cache", "X-Portkey-Cache-Status"} {
		if v := first(h, name); len(v) >= 3 && strings.EqualFold(v[:3], "hit") {
			return true
		}
	}
	return quantity(first(h, "Age")) > 0 || first(h, "X-From-Cache") == "1"
}

// spilled reports whether Azure sent a call on from its provisioned deployment.
func spilled(h http.Header) bool {
	return first(h, "X-Ms-Spillover-From-Deployment") != "" || strings.EqualFold(first(h, "X-Ms-Is-Spilled-Over"), "true")
}
