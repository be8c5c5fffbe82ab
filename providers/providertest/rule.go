package providertest

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A bill is all that a provider may count about a call, in tokens.
type bill struct {
	model    string
	estimate float64 // of the whole prompt, from its characters
	fresh    float64 // input that the cache did not serve, cache writes included
	cached   float64
	cap      float64 // 0 if the request names none
	bestOf   float64 // how many replies the request has generated, to choose from
	output   float64 // so far
	weight   float64 // of one output token
}

// A price is what a bill costs of one limit.
type price func(bill) float64

// modelMaximum stands in for a missing cap where the provider holds one anyway.
const modelMaximum = 64_000

// assumedOutput is the guess of providers that estimate output at admission.
const assumedOutput = 256

func one(bill) float64               { return 1 }
func nothing(bill) float64           { return 0 }
func estimate(b bill) float64        { return b.estimate }
func estimateAndCap(b bill) float64  { return b.estimate + b.cap }
func input(b bill) float64           { return b.fresh + b.cached }
func freshInput(b bill) float64      { return b.fresh }
func output(b bill) float64          { return b.output }
func total(b bill) float64           { return input(b) + b.output*b.weight }
func freshTotal(b bill) float64      { return b.fresh + b.output*b.weight }
func freshAndMaximum(b bill) float64 { return b.fresh + cmp.Or(b.cap, modelMaximum) }

// isFor reports whether the bill's model has one of the names in its own.
func (b bill) isFor(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(b.model, name) })
}

// anthropicPrice is p, except that Haiku 3.5 pays for cache reads too.
func anthropicPrice(p price) price {
	return func(b bill) float64 {
		if b.cached > 0 && b.isFor("3-5-haiku", "haiku-3-5") {
			b.fresh, b.cached = input(b), 0
		}
		return p(b)
	}
}

// provisionedPrice is p plus a tenth of the cache reads, at the higher weights that
// some of Vertex's models have for a long prompt.
func provisionedPrice(p price) price {
	const long = 200_000
	return func(b bill) float64 {
		if input(b) > long && b.isFor("gemini-2.5-pro", "gemini-3.1-pro", "claude-sonnet-4-5") {
			b.fresh, b.cached, b.weight = 2*b.fresh, 2*b.cached, 1.5*b.weight
		}
		return p(b) + b.cached/10
	}
}

// A stage is a point in a call's life at the provider.
type stage int

const (
	admitted stage = iota
	firstToken
	finished
)

// An accounting says what a call costs of one limit, and when.
type accounting struct {
	hold    price // taken at admission
	final   price // nil: the hold stands
	settles stage // when final replaces the hold
	metered bool  // output is taken as it is generated
}

var (
	perRequest  = accounting{hold: one}
	asGenerated = accounting{hold: nothing, final: output, settles: finished, metered: true}
)

func settled(hold, final price) accounting {
	return accounting{hold: hold, final: final, settles: finished}
}

var charges = [...]accounting{
	ChargePrompt:  {hold: estimate},
	ChargeLarger:  {hold: func(b bill) float64 { return max(b.estimate, b.cap) }},
	ChargeSum:     {hold: estimateAndCap},
	ChargeUsage:   settled(input, total),
	ChargeReserve: settled(func(b bill) float64 { return input(b) + b.cap }, total),
}

// A gate says when a limit lets a call in.
type gate int

const (
	mustFit    gate = iota // the hold must fit, so one above the capacity never does
	fitsOrFull             // a hold above the capacity goes in as debt when nothing is used
	notSpent               // anything goes in while something is left
)

// A rule is how a vendor enforces one limit. Zero fields mean a bucket as deep
// as the limit's period, and the usual accounting for the dimension.
type rule struct {
	accounting
	gate  gate
	shape Shape
	span  time.Duration  // a window's length, or how long a bucket takes to fill
	zone  *time.Location // whose midnight resets a daily ClockWindow
}

// ruleFor returns the vendor's rule for d, as cfg amends it.
func ruleFor(v *vendor, d dimension, cfg Config) rule {
	r := v.rules[d]
	switch {
	case d.countsRequests():
		r.accounting = perRequest
	case d.combinesTokens() && cfg.Charge != 0:
		r.accounting = charges[cfg.Charge]
	case r.hold != nil:
	case d == inputTPM:
		r.accounting = accounting{hold: input}
	case d == outputTPM:
		r.accounting, r.gate = asGenerated, notSpent
	case v.rules[tpm].hold != nil:
		r.accounting, r.gate = v.rules[tpm].accounting, v.rules[tpm].gate
	default:
		r.accounting = charges[ChargeUsage]
	}
	period := dimensionFacts[d].period
	switch {
	case d == rpmSlice:
		r.shape, r.span = FixedWindow, cmp.Or(cfg.RequestWindow, r.span)
		return r
	case period == time.Minute && !d.countsRequests():
		r.span = cmp.Or(cfg.Window, r.span)
		fallthrough
	case period == time.Minute:
		r.shape = cmp.Or(cfg.Shape, r.shape)
	}
	r.shape, r.span = cmp.Or(r.shape, Bucket), cmp.Or(r.span, period)
	return r
}
