package providers

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// An Entry is a [Quota] resolved against its provider: the pools to keep, and
// the means to read responses into them. It must not be changed.
//
// Calls that match no Quota get a learned entry, which has no Key and no limits,
// and which many keys share.
type Entry struct {
	Key      string // for [limiter.Limiter.Set]
	Index    int    // of Quota in the list that it came from, or -1
	Quota    Quota
	Provider *Provider
	Limits   limiter.Quota
	// Dedicated is the pool of the entry's GSUs or PTUs, or nil. It is named
	// "dedicated", and is among Limits unless overflow is set to spill.
	Dedicated *limiter.Limit
	Fallback  []*Entry

	pools     [dedicated + 1]Pool // by measure, with the Quota's overrides applied
	models    []string
	byAccount bool // another entry differs from this one only in its account
}

// A measure is what a limit counts.
type measure uint8

const (
	requests measure = iota
	tokens
	inputTokens
	outputTokens
	dedicated
	inFlight
)

const day = 24 * time.Hour

// A dimension is a limit without its amount.
type dimension struct {
	name    string
	measure measure
	per     time.Duration
}

var dimensions = [...]dimension{
	{"rpm", requests, time.Minute}, {"rps", requests, time.Second}, {"rpd", requests, day},
	{"tpm", tokens, time.Minute}, {"tps", tokens, time.Second}, {"tpd", tokens, day},
	{"input_tpm", inputTokens, time.Minute}, {"output_tpm", outputTokens, time.Minute},
	{"concurrency", inFlight, 0},
}

func dimensionNamed(name string) (dimension, bool) {
	for _, d := range dimensions {
		if d.name == name {
			return d, true
		}
	}
	return dimension{}, false
}

// over returns the dimension that counts the same as d over another period.
func (d dimension) over(per time.Duration) dimension {
	if d.per == per {
		return d
	}
	for _, other := range dimensions {
		if other.measure == d.measure && other.per == per {
			return other
		}
	}
	what := [...]string{"requests/", "tokens/", "input_tokens/", "output_tokens/"}[d.measure]
	return dimension{what + per.String(), d.measure, per}
}

const (
	tokenMargin   = 0.15
	requestMargin = 0.05
	maxGuard      = 250 * time.Millisecond
)

// limit returns the entry's pool for a dimension. Configured limits and readings
// both come from here, so they always agree.
func (e *Entry) limit(d dimension, amount float64) limiter.Limit {
	l := limiter.Limit{Name: d.name, Amount: amount, Per: d.per, Share: e.Quota.SafetyFactor}
	if d.measure == inFlight {
		l.Unit = limiter.InFlight
		return l
	}
	pool := &e.pools[d.measure]
	l.Unit, l.Rule, l.Shape = limiter.Tokens, pool.Rule, pool.Shape
	if d.measure == requests {
		l.Unit = limiter.Requests
	}
	l.Reported = slices.Contains(e.Provider.Reports, d.name)
	switch {
	case d.per == day && e.Provider.Midnight != nil:
		l.Shape, l.Zone = limiter.Calendar, e.Provider.Midnight
	case d.per <= time.Minute && e.Quota.Shape != "":
		l.Shape, _ = shapeNamed(e.Quota.Shape)
	}
	if l.Shape == limiter.Bucket && pool.Burst > 0 && d.per == time.Minute && amount > 0 {
		l.Burst = min(amount, max(1, amount*pool.Burst.Minutes()))
	}
	if l = withSlack(l); pool.Fades && l.Shape == limiter.Window {
		l.Margin = 0.5
	}
	return l
}

// withSlack gives l the margin or the guard that suits its shape.
func withSlack(l limiter.Limit) limiter.Limit {
	l.Margin, l.Guard = 0, 0
	switch size := cmp.Or(l.Burst, l.Amount) * cmp.Or(l.Share, 1); {
	case l.Shape != limiter.Bucket:
		l.Burst, l.Guard = 0, min(maxGuard, l.Per/50)
	case l.Per > time.Hour: // what stood idle in so slow a bucket would be lost for hours
	case l.Unit == limiter.Tokens:
		l.Margin = tokenMargin
	case size*requestMargin >= 1:
		l.Margin = requestMargin
	case size > 0: // it has no whole request to spare
		// The guard is free while there is room for its refill, and otherwise costs 4%.
		each := l.Per.Seconds() / (l.Amount * cmp.Or(l.Share, 1))
		l.Guard = min(maxGuard, l.Per/4, time.Duration(min(each*max(0.04, (size-1)/2), 1)*float64(time.Second)))
	}
	return l
}

// shortWindows returns the windows in which the per-minute window l is also
// enforced. Those that do not apply have no Name.
func (e *Entry) shortWindows(d dimension, l *limiter.Limit) (short [2]limiter.Limit) {
	if l.Shape == limiter.Bucket || l.Per != time.Minute || l.Amount <= 0 {
		return short
	}
	burst := e.pools[d.measure].Burst
	if burst > 0 && burst < time.Minute {
		short[0] = shortWindow(l, burst)
	}
	if burst > time.Second && d.measure == requests && e.Quota.Burst == 0 {
		short[1] = shortWindow(l, time.Second)
	}
	return short
}

// shortWindow returns l's share of a shorter period, in whole units. It rounds
// down where that costs little. Otherwise it rounds up and lengthens the period
// to match, since a provider that rounded down could never grant its own limit.
func shortWindow(l *limiter.Limit, per time.Duration) limiter.Limit {
	short := limiter.Limit{Name: l.Name + "/" + per.String(), Unit: l.Unit, Per: per, Shape: limiter.Window, Rule: l.Rule}
	exact := l.Amount * per.Seconds() / 60
	if short.Amount = math.Floor(exact); short.Amount < 0.95*exact {
		short.Amount = math.Ceil(exact)
		short.Per = time.Duration(min(float64(per)*short.Amount/exact, float64(day)))
	}
	return withSlack(short)
}

func shapeNamed(name string) (limiter.Shape, bool) {
	i := slices.Index([]string{limiter.Bucket: "bucket", limiter.Window: "window", limiter.Calendar: "calendar"}, name)
	return limiter.Shape(max(i, 0)), i >= 0
}

// resolve returns the entry for a valid q, without its scopes and fallbacks.
// The rates are those of the given models.
func resolve(p *Provider, q Quota, models []string) *Entry {
	e := &Entry{Index: -1, Quota: q, Provider: p}
	e.pools = [...]Pool{p.Requests, p.Tokens, p.Input, p.Output, p.Dedicated}
	provisioned := q.PTUs > 0 || q.GSUs == 0 && strings.Contains(strings.ToLower(q.DeploymentType), "provisioned")
	if provisioned && (p.Dedicated.Rule != reserve.Rule{}) {
		e.pools[tokens] = p.Dedicated
	}
	for m := range e.pools {
		pool := &e.pools[m]
		pool.Burst = cmp.Or(q.Burst, pool.Burst)
		if measure(m) != requests {
			pool.Rule = q.rule(pool.dearest(models), measure(m))
		}
	}

	e.Limits = limiter.Quota{Rule: e.pools[tokens].Rule, WarmUp: p.WarmUp}
	if q.Soft {
		e.Limits.Floor = q.Limits.TPM * cmp.Or(q.SafetyFactor, 1)
	}
	if p.splitsTokens() {
		e.Limits.Rule = e.pools[inputTokens].Rule
	}
	for _, d := range dimensions {
		amount := q.Limits.Get(d.name)
		if amount == 0 || q.Soft && d.name == "tpm" {
			continue
		}
		l := e.limit(d, amount)
		e.Limits.Limits = append(e.Limits.Limits, l)
		for _, short := range e.shortWindows(d, &l) {
			if short.Name != "" {
				e.Limits.Limits = append(e.Limits.Limits, short)
			}
		}
	}
	if units := q.GSUs + q.PTUs; units > 0 {
		e.dedicate(units, q.unitTPM(p))
	}
	return e
}

// resolveLearned returns the entry for calls to p that match no Quota.
func resolveLearned(p *Provider, models []string) *Entry {
	e := resolve(p, Quota{Provider: p.Name}, models)
	if p.Name == "generic" {
		// Nobody has said what is behind this host, so its headers must.
		e.pools[tokens].Rule.Holds = reserve.HoldUnsure
	}
	return e
}

// dedicate gives the entry its pool of provisioned throughput.
func (e *Entry) dedicate(units, unitTPM float64) {
	per := time.Minute
	if e.pools[dedicated].Shape != limiter.Bucket {
		per = cmp.Or(e.pools[dedicated].Burst, gsuWindow(units))
	}
	l := e.limit(dimension{"dedicated", dedicated, per}, units*unitTPM*per.Seconds()/60)
	e.Dedicated = &l
	if e.Quota.Overflow != "spill" {
		e.Limits.Limits = append(e.Limits.Limits, l)
		e.Limits.Rule = l.Rule
	}
}

func (q *Quota) unitTPM(p *Provider) float64 {
	if q.TPMPerUnit > 0 {
		return q.TPMPerUnit
	}
	least := math.Inf(1)
	for _, model := range q.ratedModels() {
		least = min(least, p.UnitTPM(model))
	}
	return least
}

func (q *Quota) allModels() []string {
	if q.Model == "" {
		return q.Models
	}
	return append([]string{q.Model}, q.Models...)
}

// ratedModels returns the names by which to look up rates.
func (q *Quota) ratedModels() []string {
	if q.BaseModel != "" {
		return []string{q.BaseModel}
	}
	if all := q.allModels(); len(all) > 0 {
		return all
	}
	return []string{""}
}

// dearest returns the rule with the heaviest output among those of the models.
func (p *Pool) dearest(models []string) reserve.Rule {
	rule := p.Rule
	for i, model := range models {
		if r := p.rule(model); i == 0 || r.Weights.Output > rule.Weights.Output {
			rule = r
		}
	}
	return rule
}

// rule applies q's overrides to a provider's rule for one measure.
func (q *Quota) rule(r reserve.Rule, m measure) reserve.Rule {
	if q.Accounting == "default" {
		r = reserve.Rule{}
	}
	if r.Weights == (reserve.Weights{}) {
		r.Weights = reserve.Weights{Input: 1, CacheRead: 1, CacheWrite: 1, Output: 1}
		if m == inputTokens {
			r.Weights.Output = 0
		}
	}
	r.DefaultCap = cmp.Or(int64(q.DefaultMaxOutput), r.DefaultCap)
	if m == outputTokens {
		r.Weights, r.Long = reserve.Weights{Output: 1}, nil
		return r
	}

	o := q.Weights
	if m == inputTokens {
		o.Output, o.LongOutput = 0, 0
	}
	w := &r.Weights
	w.Input, w.Output, w.Audio = cmp.Or(o.Input, w.Input), cmp.Or(o.Output, w.Output), cmp.Or(o.Audio, w.Audio)
	w.CacheRead, w.CacheWrite = cmp.Or(o.CacheRead, w.CacheRead), cmp.Or(o.CacheWrite, w.CacheWrite)
	if o.FreeCacheReads {
		w.CacheRead = 0
	}
	if o.LongAbove > 0 {
		r.Long = longTier(int64(o.LongAbove), *w, cmp.Or(o.LongInput, w.Input)/cmp.Or(w.Input, 1), cmp.Or(o.LongOutput, w.Output))
	}
	return r
}

// longTier returns w with every kind of input scaled, and the given output weight.
func longTier(above int64, w reserve.Weights, scale, output float64) *reserve.Tier {
	return &reserve.Tier{Above: above, Weights: reserve.Weights{
		Input: w.Input * scale, Audio: w.Audio * scale, CacheRead: w.CacheRead * scale,
		CacheWrite: w.CacheWrite * scale, CacheWriteLong: w.CacheWriteLong * scale, Output: output,
	}}
}
